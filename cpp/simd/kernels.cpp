// Each kernel, written once. The build compiles this file per instruction set.
#include "simd/kernels.hpp"

#include "simd/codes.hpp"
#include "simd/distances.hpp"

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

template <int Vectors>
void multiply_strip(const Product& p, Size column) {
  Size row = 0;
  for (; row + kTileRows <= p.rows; row += kTileRows) {
    multiply_tile<kTileRows, Vectors>(p, row, column);
  }
  for (; row + 2 <= p.rows; row += 2) multiply_tile<2, Vectors>(p, row, column);
  if (row < p.rows) multiply_tile<1, Vectors>(p, row, column);
}

void multiply(const Product& p) {
  Size column = 0;
  for (; column + kTileColumns <= p.columns; column += kTileColumns) {
    multiply_strip<kTileVectors>(p, column);
  }
  for (; column < p.columns; column += kLanes) multiply_strip<1>(p, column);
}

inline std::uint64_t block_mask(const float* scores, float floor) {
  std::uint64_t mask = 0;
  UNROLLED for (int column = 0; column < kBlock; column += kLanes) {
    mask |= greater(load(scores + column), broadcast(floor)) << column;
  }
  return mask;
}

float block_maximum(const float* scores) {
  Vec highest = load(scores);
  for (int column = kLanes; column < kBlock; column += kLanes) {
    highest = max(highest, load(scores + column));
  }
  return maximum(highest);
}

template <int Rows, int Vectors>
void scan_rows(const BlockScan& scan, Size first) {
  float* const scores = scan.scores + first * kBlock;
  const Word* queries[Rows];
  float query_steps[Rows];
  UNROLLED for (int r = 0; r < Rows; ++r) {
    queries[r] = scan.queries + scan.chosen[first + r] * scan.words;
    query_steps[r] = scan.query_steps[scan.chosen[first + r]];
  }

  for (Size column = 0; column < kBlock; column += Vectors * kLanes) {
    Fine::Sums sums[Rows][Vectors] = {};
    accumulate_tile<Fine>(queries, 1, scan.points + column, kBlock, scan.words, sums);
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      const Size at = column + v * kLanes;
      const Vec steps = load(scan.steps + at), biases = load(scan.biases + at);
      UNROLLED for (int r = 0; r < Rows; ++r) {
        const Vec dots = Fine::total(sums[r][v]) * steps * query_steps[r];
        store(dots + biases, scores + r * kBlock + at);
      }
    }
  }
  for (int r = 0; r < Rows; ++r) {
    scan.masks[first + r] = block_mask(scores + r * kBlock, scan.floors[scan.chosen[first + r]]);
  }
}

void scan_block(const BlockScan& scan) {
  // A lone query takes a wider tile, so that enough sums are in flight.
  constexpr int kLoneVectors = kLanes == 16 ? 4 : 8;
  Size first = 0;
  for (; first + kTileRows <= scan.count; first += kTileRows) {
    scan_rows<kTileRows, kTileVectors>(scan, first);
  }
  for (; first < scan.count; ++first) scan_rows<1, kLoneVectors>(scan, first);
}

Size test_box(const BoxTest& test) {
  constexpr int kVectors = kPadding / kLanes;
  Size chosen = 0;
  for (Size first = 0; first < test.count; first += kPadding) {
    Vec distances[kVectors] = {};
    for (Size k = 0; k < test.width; ++k) {
      const Vec low = broadcast(test.low[k]), high = broadcast(test.high[k]);
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Vec query = load(test.queries + k * test.count + first + v * kLanes);
        const Vec gap = query - min(max(query, low), high);
        distances[v] += gap * gap;
      }
    }
    std::uint64_t near = 0;
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      near |= greater(load(test.reaches + first + v * kLanes), distances[v]) << (v * kLanes);
    }
    for (; near; near &= near - 1) test.chosen[chosen++] = int(first) + __builtin_ctzll(near);
  }
  return chosen;
}

Size words_for(Size width) { return (width + Fine::kPerWord - 1) / Fine::kPerWord; }

float encode(float* point, Size width, Word* out) {
  if (Fine::kPerWord == 1) {
    __builtin_memcpy(out, point, width * sizeof(float));
    return 1;
  }
  // The small term stands in for a length whose square underflows.
  const float step = (__builtin_sqrtf(dot(point, point, width)) + 1e-18f) / kStepsPerLength;
  const float steps_per_unit = 1 / step;
  using Half = std::int16_t __attribute__((may_alias));
  Half* const halves = reinterpret_cast<Half*>(out);
  for (Size i = 0; i < width; ++i) {
    const int steps = int(point[i] * steps_per_unit + __builtin_copysignf(0.5f, point[i]));
    halves[i] = Half(steps);
    point[i] = steps * step;
  }
  if (width % 2) halves[width] = 0;
  return step;
}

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
                                       multiply,
                                       words_for,
                                       encode,
                                       scan_block,
                                       block_mask,
                                       block_maximum,
                                       test_box,
                                       squared_distance,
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
