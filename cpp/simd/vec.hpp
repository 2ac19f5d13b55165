// A vector of NEARCLASS_LANES floats. Only kernels.cpp includes this, once per instruction set.
#pragma once

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include <type_traits>

#include "simd/kernels.hpp"

namespace nearclass::simd {
namespace {  // Internal linkage keeps each instruction set's copies apart.

constexpr int kLanes = NEARCLASS_LANES;
using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));
using Words = Word __attribute__((vector_size(kLanes * sizeof(Word))));

inline Vec load(const float* source) {
  Vec vector;
  __builtin_memcpy(&vector, source, sizeof vector);
  return vector;
}

inline Words load(const Word* source) {
  Words vector;
  __builtin_memcpy(&vector, source, sizeof vector);
  return vector;
}

inline void store(Vec vector, float* target) { __builtin_memcpy(target, &vector, sizeof vector); }

inline Vec broadcast(float value) { return value - Vec{}; }
inline Words broadcast(Word value) { return value - Words{}; }

inline Vec multiply_add(Vec a, Vec b, Vec sums) { return sums + a * b; }
inline Vec min(Vec a, Vec b) { return a < b ? a : b; }
inline Vec max(Vec a, Vec b) { return a > b ? a : b; }

inline float sum(Vec vector) {
  using Quad = float __attribute__((vector_size(4 * sizeof(float))));
  Quad quads[kLanes / 4];
  __builtin_memcpy(quads, &vector, sizeof vector);
  for (int i = 1; i < kLanes / 4; ++i) quads[0] += quads[i];
  return (quads[0][0] + quads[0][2]) + (quads[0][1] + quads[0][3]);
}

// Vector types cannot spell the two operations below.

// Bit i says whether a[i] > b[i].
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

// Adds, in each lane, the dot product of the coordinates that two words hold.
#if NEARCLASS_LANES == 16 && defined(__AVX512VNNI__)
using WordSums = Words;
inline Words multiply_add(Words a, Words b, Words sums) {
  return Words(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
#elif NEARCLASS_LANES == 8 && defined(__AVX2__)
using WordSums = Words;
inline Words multiply_add(Words a, Words b, Words sums) {
  return sums + Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}
#elif NEARCLASS_LANES == 4 && defined(__SSE2__)
using WordSums = Words;
inline Words multiply_add(Words a, Words b, Words sums) {
  return sums + Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
}
#else
using WordSums = Vec;
inline Vec multiply_add(Words a, Words b, Vec sums) { return multiply_add(Vec(a), Vec(b), sums); }
#endif

constexpr bool kWordsArePairs = std::is_same_v<WordSums, Words>;

}  // namespace
}  // namespace nearclass::simd
