// The two VNNI instructions as loops, so that x86 processors without them test that code too.
#pragma once

#if defined(__x86_64__) && !defined(__AVX512VNNI__)
#include <immintrin.h>

#include <cstdint>
#include <cstring>

template <class Left, class Right>
static __m512i add_dot_products(__m512i sums, __m512i a, __m512i b) {
  constexpr int kPerLane = 4 / sizeof(Left);
  std::uint32_t lanes[16];
  Left left[16 * kPerLane];
  Right right[16 * kPerLane];
  std::memcpy(lanes, &sums, 64), std::memcpy(left, &a, 64), std::memcpy(right, &b, 64);
  for (int i = 0; i < 16 * kPerLane; ++i) lanes[i / kPerLane] += left[i] * right[i];
  std::memcpy(&sums, lanes, 64);
  return sums;
}

#define __AVX512VNNI__ 1
#define _mm512_dpbusd_epi32 add_dot_products<std::uint8_t, std::int8_t>
#define _mm512_dpwssd_epi32 add_dot_products<std::int16_t, std::int16_t>
#endif
