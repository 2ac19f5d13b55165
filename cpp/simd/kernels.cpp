// Each kernel, written once. The build compiles this file per instruction set.
#include "simd/kernels.hpp"

#include "simd/vec.hpp"

#define UNROLLED _Pragma("GCC unroll 16")

namespace nearclass::simd {
namespace {

// A tile's sums fill the registers (16, or 32 with AVX-512), less a few for the operands.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int kTileColumns = kTileVectors * kLanes;

// The inner loop of every product: sums += left * right, with `sums` held in registers.
template <class T, class Sums, int Rows, int Vectors>
__attribute__((always_inline)) inline void accumulate_tile(const T* const (&left)[Rows],
                                                           Size left_step, const T* right,
                                                           Size right_step, Size depth,
                                                           Sums (&sums)[Rows][Vectors]) {
  _Pragma("GCC unroll 4") for (Size k = 0; k < depth; ++k) {
    decltype(load(right)) columns[Vectors];
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      columns[v] = load(right + k * right_step + v * kLanes);
    }
    UNROLLED for (int r = 0; r < Rows; ++r) {
      const auto factor = broadcast(left[r][k * left_step]);
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = multiply_add(factor, columns[v], sums[r][v]);
      }
    }
  }
}

template <int Rows, int Vectors>
void multiply_tile(const Product& p, Size row, Size column) {
  const float* left[Rows];
  UNROLLED for (int r = 0; r < Rows; ++r) left[r] = p.left.data + (row + r) * p.left.row_step;
  Vec sums[Rows][Vectors] = {};
  accumulate_tile(left, p.left.column_step, p.right + column, p.right_step, p.depth, sums);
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
  float result = highest[0];
  for (int lane = 1; lane < kLanes; ++lane)
    result = result > highest[lane] ? result : highest[lane];
  return result;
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
    WordSums sums[Rows][Vectors] = {};
    accumulate_tile(queries, 1, scan.points + column, kBlock, scan.words, sums);
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      const Size at = column + v * kLanes;
      const Vec steps = load(scan.steps + at), biases = load(scan.biases + at);
      UNROLLED for (int r = 0; r < Rows; ++r) {
        const Vec dots = __builtin_convertvector(sums[r][v], Vec) * steps * query_steps[r];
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

// Sums term(a[i], b[i]) in several chains, since each addition waits for the one before it.
template <class Term>
inline float sum_of(const float* a, const float* b, Size length, Term term) {
  constexpr int kChains = 4;
  Vec sums[kChains] = {};
  Size i = 0;
  for (; i + kChains * kLanes <= length; i += kChains * kLanes) {
    UNROLLED for (int c = 0; c < kChains; ++c) {
      sums[c] += term(load(a + i + c * kLanes), load(b + i + c * kLanes));
    }
  }
  for (; i + kLanes <= length; i += kLanes) sums[0] += term(load(a + i), load(b + i));
  float total = sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < length; ++i) total += term(a[i], b[i]);
  return total;
}

float squared_distance(const float* a, const float* b, Size length) {
  return sum_of(a, b, length, [](auto x, auto y) { return (x - y) * (x - y); });
}

float dot(const float* a, const float* b, Size length) {
  return sum_of(a, b, length, [](auto x, auto y) { return x * y; });
}

Size words_for(Size width) { return kWordsArePairs ? (width + 1) / 2 : width; }

float encode(float* point, Size width, Word* out) {
  if (!kWordsArePairs) {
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
                                       multiply,
                                       words_for,
                                       encode,
                                       scan_block,
                                       block_mask,
                                       block_maximum,
                                       test_box,
                                       squared_distance,
                                       dot,
                                       subtract,
                                       add_scaled,
                                       power_sum};

}  // namespace nearclass::simd
