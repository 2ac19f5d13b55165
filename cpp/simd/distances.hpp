// Distances and products of one pair of points.
#pragma once

#include "simd/vec.hpp"

namespace nearclass::simd {
namespace {

constexpr int kChains = 4;

// Sums term(a[i], b[i]) in several chains, since each addition waits for the one before it.
template <class Term>
inline float sum_of(const float* a, const float* b, Size length, Term term) {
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

// Sums as `squared_distance` does, for as many pairs at once as the registers hold.
template <bool SharesB>
inline void four_squared_distances(const FourPairs& pairs, Size length, float* out) {
  constexpr int kAtOnce = kTileVectors;
  Vec totals[4];
  UNROLLED for (int first = 0; first < 4; first += kAtOnce) {
    Vec chains[kAtOnce][kChains] = {};
    for (Size i = 0; i < length; i += kChains * kLanes) {
      UNROLLED for (int c = 0; c < kChains; ++c) {
        UNROLLED for (int p = 0; p < kAtOnce; ++p) {
          const Size at = i + c * kLanes;
          const Vec gap =
              load(pairs.a[first + p] + at) - load(pairs.b[SharesB ? 0 : first + p] + at);
          chains[p][c] += gap * gap;
        }
      }
    }
    UNROLLED for (int p = 0; p < kAtOnce; ++p) {
      totals[first + p] = (chains[p][0] + chains[p][1]) + (chains[p][2] + chains[p][3]);
    }
  }
  const Quad distances = sums(totals[0], totals[1], totals[2], totals[3]);
  __builtin_memcpy(out, &distances, sizeof distances);
}

void four_squared_distances(const FourPairs& pairs, Size length, float* out) {
  const auto& b = pairs.b;
  if (b[0] == b[1] && b[0] == b[2] && b[0] == b[3])
    return four_squared_distances<true>(pairs, length, out);
  four_squared_distances<false>(pairs, length, out);
}

void squared_distances(const float* a, const float* points, Size count, Size length, float* out) {
  Size row = 0;
  for (; row + 4 <= count; row += 4) {
    const float* const b = points + row * length;
    Vec squares[4] = {};
    Size i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      UNROLLED for (int r = 0; r < 4; ++r) {
        const Vec gap = load(a + i) - load(b + r * length + i);
        squares[r] += gap * gap;
      }
    }
    Quad totals = sums(squares[0], squares[1], squares[2], squares[3]);
    for (; i < length; ++i) {
      const Quad gap = a[i] - Quad{b[i], b[length + i], b[2 * length + i], b[3 * length + i]};
      totals += gap * gap;
    }
    __builtin_memcpy(out + row, &totals, sizeof totals);
  }
  for (; row < count; ++row) out[row] = squared_distance(a, points + row * length, length);
}

float dot(const float* a, const float* b, Size length) {
  return sum_of(a, b, length, [](auto x, auto y) { return x * y; });
}

constexpr int kDoubleLanes = kLanes / 2;
using Doubles = double __attribute__((vector_size(sizeof(Vec))));

inline Doubles load_doubles(const double* source) {
  Doubles vector;
  __builtin_memcpy(&vector, source, sizeof vector);
  return vector;
}

inline Doubles load_doubles(const float* source) {
  Doubles vector;
  UNROLLED for (int lane = 0; lane < kDoubleLanes; ++lane) vector[lane] = source[lane];
  return vector;
}

// Sums `Count` terms at once in doubles: add(x, y, sums) adds those of one coordinate or vector.
template <int Count, class T, class Add>
inline void sums_of(const T* a, const T* b, Size length, double (&totals)[Count], Add add) {
  Doubles even[Count] = {}, odd[Count] = {};
  Size i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    add(load_doubles(a + i), load_doubles(b + i), even);
    add(load_doubles(a + i + kDoubleLanes), load_doubles(b + i + kDoubleLanes), odd);
  }
  for (; i < length; ++i) add(double{a[i]}, double{b[i]}, totals);
  if (length < kLanes) return;
  UNROLLED for (int c = 0; c < Count; ++c) {
    const Doubles both = even[c] + odd[c];
    UNROLLED for (int lane = 0; lane < kDoubleLanes; lane += 2) {
      totals[c] += both[lane] + both[lane + 1];
    }
  }
}

double squared_distance_of_doubles(const double* a, const double* b, Size length) {
  double total[1] = {};
  sums_of(a, b, length, total, [](auto x, auto y, auto* sums) { sums[0] += (x - y) * (x - y); });
  return total[0];
}

template <class T>
Products products(const T* a, const T* b, Size length) {
  double totals[3] = {};
  sums_of(a, b, length, totals,
          [](auto x, auto y, auto* sums) { sums[0] += x * y, sums[1] += x * x, sums[2] += y * y; });
  return {totals[0], totals[1], totals[2]};
}

}  // namespace
}  // namespace nearclass::simd
