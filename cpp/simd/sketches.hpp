// The pruned scan's kernels: rounding sketches, and testing them against blocks and boxes.
#pragma once

#include "simd/distances.hpp"
#include "simd/words.hpp"

namespace nearclass::simd {
namespace {

// The roles are the reverse of a panel's: the block's points get the offset.
template <class Kind>
SketchHeader encode_sketch(float* __restrict sketch, Size width, bool is_query,
                           Word* __restrict out) {
  constexpr int kBits = 32 / Kind::kPerWord;
  Word top = 0;  // magnitudes are in the order of their bits
  for (Size i = 0; i < width; ++i) {
    const Word magnitude = bits_as<Word>(sketch[i]) & 0x7fffffff;
    top = top > magnitude ? top : magnitude;
  }
  const float by_top = bits_as<float>(top) * (1 / Kind::kMost);
  const float by_length = __builtin_sqrtf(dot(sketch, sketch, width)) * (1 / Kind::kLongest);
  // The small term stands in for a length whose square underflows.
  const float step = (by_length > by_top ? by_length : by_top) + 1e-18f, steps_per_unit = 1 / step;
  const int offset = is_query ? 0 : Kind::kOffset;
  int totals[2] = {};
  for (Size word = 0; word * Kind::kPerWord < width; ++word) {
    std::uint32_t bits = 0;
    UNROLLED for (int place = 0; place < Kind::kPerWord; ++place) {
      float& value = sketch[word * Kind::kPerWord + place];
      const int steps = int(value * steps_per_unit + __builtin_copysignf(0.5f, value));
      bits |= ((steps + offset) & ((1u << kBits) - 1)) << place * kBits;
      totals[2 * place / Kind::kPerWord] += steps;
      value = steps * step;
    }
    out[word] = Word(bits);
  }
  return {step, Kind::first_sum(totals[0], totals[1])};
}

template <>
[[maybe_unused]] SketchHeader encode_sketch<Floats>(float* sketch, Size width, bool, Word* out) {
  __builtin_memcpy(out, sketch, width * sizeof(float));
  return {1, 0};
}

std::uint64_t block_mask(const float* scores, float floor) {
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

template <class Kind, int Rows, int Vectors>
inline std::uint64_t scan_rows(const BlockScan scan, Size first) {
  const int* const chosen = scan.chosen + first;
  float* const scores = scan.scores + first * kBlock;
  const Word* words[Rows];
  UNROLLED for (int r = 0; r < Rows; ++r) words[r] = scan.query_words + chosen[r] * scan.words;
  std::uint64_t marks = 0;
  for (Size column = 0; column < kBlock; column += Vectors * kLanes) {
    typename Kind::Sums sums[Rows][Vectors];
    UNROLLED for (int r = 0; r < Rows; ++r) {
      const auto start = Kind::start(scan.queries[chosen[r]].header.first_sum);
      UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = start;
    }
    accumulate_tile<Kind>(words, 1, scan.points + column, kBlock, scan.words, sums);
    UNROLLED for (int r = 0; r < Rows; ++r) {
      const BlockQuery query = scan.queries[chosen[r]];
      Vec highest = {};
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        const Size at = column + v * kLanes;
        const Vec in_steps = Kind::total(sums[r][v]) * query.header.step + query.allowance;
        const Vec score = in_steps * load(scan.steps + at) + load(scan.biases + at);
        store(score, scores + r * kBlock + at);
        highest = v ? max(highest, score) : score;
      }
      marks |= std::uint64_t{greater(highest, broadcast(query.floor)) != 0} << r;
    }
  }
  return marks << first;
}

template <class Kind>
std::uint64_t scan_block(const BlockScan& scan) {
  // A lone query takes a wider tile, so that enough sums are in flight.
  constexpr int kLoneVectors = kLanes == 16 ? 4 : 8;
  std::uint64_t marks = 0;
  Size first = 0;
  for (; first + kTileRows <= scan.count; first += kTileRows) {
    marks |= scan_rows<Kind, kTileRows, kTileVectors>(scan, first);
  }
  for (; first < scan.count; ++first) marks |= scan_rows<Kind, 1, kLoneVectors>(scan, first);
  return marks;
}

Size test_box(const BoxTest& given) {
  const BoxTest test = given;  // which the results cannot alias
  constexpr int kVectors = kPadding / kLanes;
  Size chosen = 0;
  for (Size first = 0; first < test.count; first += kPadding) {
    Vec distances[kVectors] = {};
    _Pragma("GCC unroll 4") for (Size k = 0; k < test.width; ++k) {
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
    // A loop over many set bits would end in a mispredicted branch.
    if (__builtin_popcountll(near) <= 2) {
      for (; near; near &= near - 1) test.chosen[chosen++] = int(first) + __builtin_ctzll(near);
      continue;
    }
    UNROLLED for (int i = 0; i < kPadding; ++i) {
      test.chosen[chosen] = int(first) + i;
      chosen += near >> i & 1;
    }
  }
  return chosen;
}

}  // namespace
}  // namespace nearclass::simd
