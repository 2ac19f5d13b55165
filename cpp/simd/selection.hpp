// Selecting and ranking floats by counting, which vectorises and has no branch to mispredict.
#pragma once

#include "simd/vec.hpp"

namespace nearclass::simd {
namespace {

// Integers that are in the order of the floats whose bits they are; and back again.
inline Word flipped(Word bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

float bound_of_lowest(const float* values, Size count, Size k) {
  if (count < k) return __builtin_inff();
  Word least = INT32_MAX, most = INT32_MIN;
  for (Size i = 0; i < count; ++i) {
    const Word rank = flipped(bits_as<Word>(values[i]));
    least = rank < least ? rank : least, most = rank > most ? rank : most;
  }
  Size low = least, high = most;
  for (Size within = count; within > k + k / 32 && low < high;) {
    const Size middle = low + (high - low) / 2;
    const float bound = bits_as<float>(flipped(Word(middle)));
    Word below = 0;
    for (Size i = 0; i < count; ++i) below += values[i] <= bound;
    const bool is_enough = below >= k;
    high = is_enough ? middle : high, within = is_enough ? below : within;
    low = is_enough ? low : middle + 1;
  }
  return bits_as<float>(flipped(Word(high)));
}

void count_lower(const float* values, Size count, std::int32_t* out) {
  constexpr int kVectors = kPadding / kLanes;
  for (Size first = 0; first < count; first += kPadding) {
    Words lower[kVectors] = {};
    _Pragma("GCC unroll 4") for (Size i = 0; i < count; ++i) {
      UNROLLED for (int v = 0; v < kVectors; ++v) lower[v] -=
          values[i] < load(values + first + v * kLanes);
    }
    UNROLLED for (int v = 0; v < kVectors; ++v) store(lower[v], out + first + v * kLanes);
  }
}

}  // namespace
}  // namespace nearclass::simd
