// Each kernel, written once. The build compiles this file per instruction set.
#include "simd/kernels.hpp"

#include "simd/codes.hpp"
#include "simd/distances.hpp"
#include "simd/selection.hpp"
#include "simd/sketches.hpp"

namespace nearclass::simd {
namespace {

template <int Rows, int Vectors>
void multiply_tile(const Product& p, Size row, Size column) {
  const float* left[Rows];
  UNROLLED for (int r = 0; r < Rows; ++r) left[r] = p.left.data + (row + r) * p.left.row_step;
  Vec sums[Rows][Vectors] = {};
  accumulate_tile<Floats>(left, p.left.column_step, p.right + column, p.right_step, p.depth, sums);
  float* const out = p.out + row * p.out_step + column;
  const Size out_step = p.out_step;
  UNROLLED for (int r = 0; r < Rows; ++r) {
    UNROLLED for (int v = 0; v < Vectors; ++v) store(sums[r][v], out + r * out_step + v * kLanes);
  }
}

// The columns from `column` on, in strips of as many vectors as are left.
template <int Vectors>
void multiply_strips(const Product& p, Size column) {
  for (; column + Vectors * kLanes <= p.columns; column += Vectors * kLanes) {
    Size row = 0;
    for (; row + kTileRows <= p.rows; row += kTileRows) {
      multiply_tile<kTileRows, Vectors>(p, row, column);
    }
    for (; row + 2 <= p.rows; row += 2) multiply_tile<2, Vectors>(p, row, column);
    if (row < p.rows) multiply_tile<1, Vectors>(p, row, column);
  }
  if constexpr (Vectors > 1) multiply_strips<Vectors - 1>(p, column);
}

void multiply(const Product& p) { multiply_strips<kTileVectors>(p, 0); }

void widen_halves(const std::uint16_t* halves, Size length, float* out) {
  using Halves = std::uint16_t __attribute__((vector_size(kLanes * sizeof(std::uint16_t))));
  const auto widen = [&](Size first, Size count) {
    Halves given = {};
    __builtin_memcpy(&given, halves + first, count * sizeof *halves);
#if NEARCLASS_LANES == 16 && defined(__AVX512F__)
    const Vec values = _mm512_maskz_cvtph_ps(0xffff, __m256i(given));
#elif NEARCLASS_LANES == 8 && defined(__F16C__)
    const Vec values = _mm256_cvtph_ps(__m128i(given));
#else
    const Words bits = __builtin_convertvector(given, Words), magnitude = bits & 0x7fff;
    const Vec unsigned_values = Vec(magnitude << 13 | ((magnitude >= 0x7c00) & 0x7f800000));
    const Vec values = (bits == magnitude ? unsigned_values : -unsigned_values) * 0x1p112f;
#endif
    __builtin_memcpy(out + first, &values, count * sizeof *out);
  };
  Size i = 0;
  for (; i + kLanes <= length; i += kLanes) widen(i, kLanes);
  if (i < length) widen(i, length - i);
}

void scale_and_shift(const float* values, float scale, const float* shifts, Size length,
                     float* out) {
  Size i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    store(load(values + i) * scale - load(shifts + i), out + i);
  }
  for (; i < length; ++i) out[i] = values[i] * scale - shifts[i];
}

void subtract(const float* a, const float* b, Size length, float* __restrict out) {
  for (Size i = 0; i < length; ++i) out[i] = a[i] - b[i];
}

void add_scaled(const float* values, float weight, Size length, float* __restrict total) {
  for (Size i = 0; i < length; ++i) total[i] += weight * values[i];
}

float power_sum(const float* values, Size padded_length, int power) {
  constexpr int kVectors = kPadding / kLanes;
  const int highest_bit = 31 - __builtin_clz(power);
  Vec total = {};
  for (Size i = 0; i < padded_length; i += kPadding) {
    Vec bases[kVectors], powers[kVectors];
    UNROLLED for (int v = 0; v < kVectors; ++v) powers[v] = bases[v] =
        load(values + i + v * kLanes);
    for (int bit = highest_bit - 1; bit >= 0; --bit) {
      UNROLLED for (int v = 0; v < kVectors; ++v) powers[v] *= powers[v];
      if (power >> bit & 1) {
        UNROLLED for (int v = 0; v < kVectors; ++v) powers[v] *= bases[v];
      }
    }
    UNROLLED for (int v = 1; v < kVectors; ++v) powers[0] += powers[v];
    total += powers[0];
  }
  return sum(total);
}

template <class Kind>
constexpr Code kCode = {Kind::kPerWord,   Kind::kMost,         code_words<Kind>, encode_point<Kind>,
                        scan_panel<Kind>, encode_sketch<Kind>, scan_block<Kind>};

}  // namespace

#define QUOTED(name) #name
#define NAME_OF(name) QUOTED(name)

extern const Kernels NEARCLASS_SIMD = {NAME_OF(NEARCLASS_SIMD),
                                       kLanes,
                                       kTileColumns,
                                       kCode<Coarse>,
                                       kCode<Fine>,
                                       mark_pairs,
                                       find_winners,
                                       bound_of_lowest,
                                       count_lower,
                                       multiply,
                                       block_mask,
                                       block_maximum,
                                       test_box,
                                       squared_distance,
                                       four_squared_distances,
                                       squared_distances,
                                       dot,
                                       squared_distance_of_doubles,
                                       products<float>,
                                       products<double>,
                                       widen_halves,
                                       scale_and_shift,
                                       subtract,
                                       add_scaled,
                                       power_sum};

}  // namespace nearclass::simd
