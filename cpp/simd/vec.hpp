// A vector of NEARCLASS_LANES floats. Only kernels.cpp uses this, once per instruction set.
#pragma once

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "simd/kernels.hpp"

#define UNROLLED _Pragma("GCC unroll 16")

namespace nearclass::simd {
namespace {  // Internal linkage keeps each instruction set's copies apart.

constexpr int kLanes = NEARCLASS_LANES;
using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));
using Words = Word __attribute__((vector_size(kLanes * sizeof(Word))));

// A tile's sums fill the registers (16, or 32 with AVX-512), less a few for the operands.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int kTileColumns = kTileVectors * kLanes;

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
inline void store(Words vector, Word* target) { __builtin_memcpy(target, &vector, sizeof vector); }

inline Vec broadcast(float value) { return value - Vec{}; }
inline Words broadcast(Word value) { return value - Words{}; }

template <class To, class From>
inline To bits_as(From value) {
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

inline Vec min(Vec a, Vec b) { return a < b ? a : b; }
inline Vec max(Vec a, Vec b) { return a > b ? a : b; }

using Quad = float __attribute__((vector_size(4 * sizeof(float))));

inline Quad folded(Vec vector) {
  Quad quads[kLanes / 4];
  __builtin_memcpy(quads, &vector, sizeof vector);
  for (int i = 1; i < kLanes / 4; ++i) quads[0] += quads[i];
  return quads[0];
}

inline float sum(Vec vector) {
  const Quad quad = folded(vector);
  return (quad[0] + quad[2]) + (quad[1] + quad[3]);
}

// Four sums for little more than the price of one.
inline Quad sums(Vec first, Vec second, Vec third, Vec fourth) {
  const Quad a = folded(first), b = folded(second), c = folded(third), d = folded(fourth);
  const Quad ab = Quad{a[0], b[0], a[1], b[1]} + Quad{a[2], b[2], a[3], b[3]};
  const Quad cd = Quad{c[0], d[0], c[1], d[1]} + Quad{c[2], d[2], c[3], d[3]};
  return Quad{ab[0], ab[1], cd[0], cd[1]} + Quad{ab[2], ab[3], cd[2], cd[3]};
}

inline float maximum(Vec vector) {
  Quad quads[kLanes / 4];
  __builtin_memcpy(quads, &vector, sizeof vector);
  Quad top = quads[0];
  for (int i = 1; i < kLanes / 4; ++i) top = top > quads[i] ? top : quads[i];
  const float left = top[0] > top[1] ? top[0] : top[1], right = top[2] > top[3] ? top[2] : top[3];
  return left > right ? left : right;
}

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

}  // namespace
}  // namespace nearclass::simd
