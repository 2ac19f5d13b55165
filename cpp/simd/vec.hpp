// A vector of NEARCLASS_LANES floats. Only kernels.cpp includes this, once per instruction set.
#pragma once

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include "simd/kernels.hpp"

namespace nearclass::simd {
namespace {  // Internal linkage keeps each instruction set's copies apart.

constexpr int kLanes = NEARCLASS_LANES;
using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));

inline Vec load(const float* source) {
  Vec vector;
  __builtin_memcpy(&vector, source, sizeof vector);
  return vector;
}

inline void store(Vec vector, float* target) { __builtin_memcpy(target, &vector, sizeof vector); }

inline Vec broadcast(float value) { return value - Vec{}; }

inline Vec min(Vec a, Vec b) { return a < b ? a : b; }
inline Vec max(Vec a, Vec b) { return a > b ? a : b; }

inline float sum(Vec vector) {
  using Quad = float __attribute__((vector_size(4 * sizeof(float))));
  Quad quads[kLanes / 4];
  __builtin_memcpy(quads, &vector, sizeof vector);
  for (int i = 1; i < kLanes / 4; ++i) quads[0] += quads[i];
  return (quads[0][0] + quads[0][2]) + (quads[0][1] + quads[0][3]);
}

// Bit i says whether a[i] > b[i]. The one operation that vector types cannot spell.
inline std::uint64_t greater(Vec a, Vec b) {
#if NEARCLASS_LANES == 16 && defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
#elif NEARCLASS_LANES == 8 && defined(__AVX__)
  return static_cast<unsigned>(_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)));
#elif NEARCLASS_LANES == 4 && defined(__SSE2__)
  return static_cast<unsigned>(_mm_movemask_ps(_mm_cmpgt_ps(a, b)));
#else
  const auto is_greater = a > b;
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= is_greater[lane] & (1 << lane);
  return bits;
#endif
}

}  // namespace
}  // namespace nearclass::simd
