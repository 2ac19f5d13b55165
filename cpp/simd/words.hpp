// The ways in which a 32-bit word holds coordinates, and how each instruction set multiplies them.
//
// `multiply_add` adds, in each lane, the dot product of the coordinates that two words hold. An
// integer is at most kMost steps, and half of a segment (the first or the second half of each word)
// at most kLongest steps long, which keeps the sums from overflowing.
#pragma once

#include "simd/vec.hpp"

namespace nearclass::simd {
namespace {

struct Floats {
  static constexpr int kPerWord = 1;
  static constexpr float kMost = 0x1p24f;
  using Sums = Vec;
  static Sums start(Word) { return Vec{}; }
  template <class Vector>
  static Sums multiply_add(Vector point, Vector queries, Sums sums) {
    return sums + Vec(point) * Vec(queries);
  }
  static Vec total(Sums sums) { return sums; }
};

// Integers that are summed in 32 bits.
template <int PerWord, int Most, int Offset = 0>
struct Integers {
  static constexpr int kPerWord = PerWord;
  static constexpr float kMost = Most, kLongest = 32000;  // products then fit 32 bits
  // x86 multiplies unsigned bytes by signed ones, so a query's are stored with this added. Each
  // point's sums then start at the value that takes it off again.
  static constexpr int kOffset = Offset;
  using Sums = Words;
  static Word first_sum(int low_half, int high_half) { return -kOffset * (low_half + high_half); }
  static Sums start(Word first) { return broadcast(first); }
  static Vec total(Sums sums) { return __builtin_convertvector(sums, Vec); }
};

// Bytes that are summed in 16 bits: 181 is the root of 2^15, and rounding adds up to 6.
constexpr float kLongestFor16Bits = 175;
static_assert(kSegment <= 2 * 12 * 12);

#if NEARCLASS_LANES == 16 && defined(__AVX512VNNI__)

struct Fine : Integers<2, 32000> {
  static Sums multiply_add(Words point, Words queries, Sums sums) {
    return Words(_mm512_dpwssd_epi32(__m512i(sums), __m512i(point), __m512i(queries)));
  }
};

struct Coarse : Integers<4, 127, 128> {
  static Sums multiply_add(Words point, Words queries, Sums sums) {
    return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(queries), __m512i(point)));
  }
};

#elif (NEARCLASS_LANES == 16 && defined(__AVX512BW__)) || \
    (NEARCLASS_LANES == 8 && defined(__AVX2__))

#if NEARCLASS_LANES == 16
#define X86(name, a, b) _mm512_##name(__m512i(a), __m512i(b))
#else
#define X86(name, a, b) _mm256_##name(__m256i(a), __m256i(b))
#endif

struct Fine : Integers<2, 32000> {
  static Sums multiply_add(Words point, Words queries, Sums sums) {
    return sums + Words(X86(madd_epi16, point, queries));
  }
};

// Two products of at most 180 by 90 never saturate. The sums may wrap on the way, but end in range.
struct Coarse : Integers<4, 90, 90> {
  static constexpr float kLongest = kLongestFor16Bits;
  using Sums = std::uint16_t __attribute__((vector_size(sizeof(Words))));
  static Word first_sum(int low_half, int high_half) {
    return Word((-kOffset * low_half & 0xffff) | unsigned(-kOffset * high_half) << 16);
  }
  static Sums start(Word first) { return Sums(broadcast(first)); }
  static Sums multiply_add(Words point, Words queries, Sums sums) {
    return sums + Sums(X86(maddubs_epi16, queries, point));
  }
  static Vec total(Sums sums) { return Integers::total(Words(X86(madd_epi16, sums, Sums{} + 1))); }
};

#elif NEARCLASS_LANES == 4 && defined(__SSE2__)

struct Fine : Integers<2, 32000> {
  static Sums multiply_add(Words point, Words queries, Sums sums) {
    return sums + Words(_mm_madd_epi16(__m128i(point), __m128i(queries)));
  }
};

using Coarse = Fine;

#elif NEARCLASS_LANES == 4 && defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)

using Fine = Floats;

struct Coarse : Integers<4, 127> {
  static Sums multiply_add(Words point, Words queries, Sums sums) {
    return Words(vdotq_s32(int32x4_t(sums), int8x16_t(point), int8x16_t(queries)));
  }
};

#elif NEARCLASS_LANES == 4 && defined(__aarch64__)

using Fine = Floats;

struct Coarse : Integers<4, 127> {
  static constexpr float kLongest = kLongestFor16Bits;
  struct Sums {
    int16x8_t low, high;  // one for each byte of the first two words, and of the last two
  };
  static Sums start(Word) { return {vdupq_n_s16(0), vdupq_n_s16(0)}; }
  static Sums multiply_add(Words point, Words queries, Sums sums) {
    const auto a = int8x16_t(point), b = int8x16_t(queries);
    return {vmlal_s8(sums.low, vget_low_s8(a), vget_low_s8(b)), vmlal_high_s8(sums.high, a, b)};
  }
  static Vec total(Sums sums) {
    return Integers::total(Words(vpaddq_s32(vpaddlq_s16(sums.low), vpaddlq_s16(sums.high))));
  }
};

#else

using Fine = Floats;
using Coarse = Floats;

#endif

// The inner loop of every product: sums += left * right, with `sums` held in registers.
template <class Kind, class T, int Rows, int Vectors>
__attribute__((always_inline)) inline void accumulate_tile(
    const T* const (&left)[Rows], Size left_step, const T* right, Size right_step, Size depth,
    typename Kind::Sums (&sums)[Rows][Vectors]) {
  _Pragma("GCC unroll 4") for (Size k = 0; k < depth; ++k) {
    decltype(load(right)) columns[Vectors];
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      columns[v] = load(right + k * right_step + v * kLanes);
    }
    UNROLLED for (int r = 0; r < Rows; ++r) {
      const auto factor = broadcast(left[r][k * left_step]);
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = Kind::multiply_add(factor, columns[v], sums[r][v]);
      }
    }
  }
}

}  // namespace
}  // namespace nearclass::simd
