// Rounding points to a code, and multiplying them by a panel of queries.
//
// A segment is its step, the value at which its sums start, and its coordinates. A word takes its
// coordinates from consecutive vectors, an order that costs no shuffle and that products ignore.
#pragma once

#include "simd/words.hpp"

namespace nearclass::simd {
namespace {

constexpr Size kStepWord = 0, kStartWord = 1, kHeaderWords = 2;

inline Size segment_length(Size first, Size width) {
  return width - first < kSegment ? width - first : kSegment;
}

template <class Kind>
Size code_words(Size width) {
  return width / Kind::kPerWord + (width + kSegment - 1) / kSegment * kHeaderWords;
}

template <class Kind>
float choose_step(const float* values, Size length) {
  Words top = {};  // magnitudes are in the order of their bits
  Vec squares[2] = {};
  for (Size i = 0; i < length; i += Kind::kPerWord * kLanes) {
    UNROLLED for (int place = 0; place < Kind::kPerWord; ++place) {
      const Vec value = load(values + i + place * kLanes);
      const Words magnitude = Words(value) & 0x7fffffff;
      top = top > magnitude ? top : magnitude;
      squares[2 * place / Kind::kPerWord] += value * value;
    }
  }
  const float low = sum(squares[0]), high = sum(squares[1]);
  const float by_length = __builtin_sqrtf(low > high ? low : high) * (1 / Kind::kLongest);
  const float by_top = maximum(Vec(top)) * (1 / Kind::kMost);
  // The small term stands in for a length whose square underflows.
  return (by_length > by_top ? by_length : by_top) + 1e-18f;
}

template <class Kind>
inline SquaredLengths encode_segment(const Encoding& segment) {
  const auto [values, length, is_query, out, upcoming] = segment;
  using Bits = std::uint32_t __attribute__((vector_size(sizeof(Words))));
  constexpr int kBits = 32 / Kind::kPerWord;
  const float step = choose_step<Kind>(values, length), steps_per_unit = 1 / step;
  // Adding this rounds a float to an integer, which is then its lowest bits.
  const float rounder = 0x1.8p23f + (is_query ? Kind::kOffset : 0);
  Vec kept[2] = {}, lost[2] = {}, totals[2] = {};
  for (Size i = 0; i < length; i += Kind::kPerWord * kLanes) {
    Bits words = {};
    UNROLLED for (int place = 0; place < Kind::kPerWord; ++place) {
      const int half = 2 * place / Kind::kPerWord;
      const Size at = i + place * kLanes;
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming + at * sizeof(float)));
      const Vec steps = load(values + at) * steps_per_unit;
      const Vec raised = steps + rounder, rounded = raised - rounder, rest = steps - rounded;
      words |= (Bits(raised) & ((1u << kBits) - 1)) << place * kBits;
      kept[half] += rounded * rounded;
      lost[half] += rest * rest;
      totals[half] += rounded;
    }
    store(Words(words), out + kHeaderWords + i / Kind::kPerWord);
  }
  const Quad all = sums(kept[0] + kept[1], lost[0] + lost[1], totals[0], totals[1]);
  __builtin_memcpy(out + kStepWord, &step, sizeof step);
  const bool is_number = all[0] < __builtin_inff();
  out[kStartWord] = is_number ? Kind::first_sum(int(all[2]), int(all[3])) : 0;
  return {all[0] * step * step, all[1] * step * step};
}

template <>
[[maybe_unused]] inline SquaredLengths encode_segment<Floats>(const Encoding& segment) {
  const auto [values, length, is_query, out, upcoming] = segment;
  const float header[kHeaderWords] = {1, 0};
  __builtin_memcpy(out, header, sizeof header);
  __builtin_memcpy(out + kHeaderWords, values, length * sizeof(float));
  Vec squares = {};
  for (Size i = 0; i < length; i += kLanes) squares += load(values + i) * load(values + i);
  return {sum(squares), 0};
}

template <class Kind>
SquaredLengths encode_point(const Encoding& whole) {
  SquaredLengths total = {};
  for (Size first = 0; first < whole.width; first += kSegment) {
    const SquaredLengths part = encode_segment<Kind>(
        {whole.point + first, segment_length(first, whole.width), whole.is_query,
         whole.out + code_words<Kind>(first), whole.upcoming + first * sizeof(float)});
    total = {total.kept + part.kept, total.lost + part.lost};
  }
  return total;
}

template <class Kind, int Rows, int Vectors>
void scan_tile(const PanelScan& scan, Size row) {
  constexpr Size kColumns = Vectors * kLanes;
  const Size words = code_words<Kind>(scan.width);
  float* const products = scan.products + row * kColumns;
  for (Size first = 0; first < scan.width; first += kSegment) {
    const Word* const header = scan.points + row * words + code_words<Kind>(first);
    const Word* const queries = scan.queries + code_words<Kind>(first) * kColumns;
    const Word* points[Rows];
    typename Kind::Sums sums[Rows][Vectors];
    UNROLLED for (int r = 0; r < Rows; ++r) {
      points[r] = header + r * words + kHeaderWords;
      __builtin_prefetch(header + (r + Rows) * words);  // the next tile waits for its headers
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = Kind::start(header[r * words + kStartWord]);
      }
    }
    accumulate_tile<Kind>(points, 1, queries + kHeaderWords * kColumns, kColumns,
                          segment_length(first, scan.width) / Kind::kPerWord, sums);
    UNROLLED for (int r = 0; r < Rows; ++r) {
      const Vec step = Vec(broadcast(header[r * words + kStepWord]));
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        float* const out = products + r * kColumns + v * kLanes;
        const Vec part = Kind::total(sums[r][v]) * step;
        const Vec query_steps = Vec(load(queries + kStepWord * kColumns + v * kLanes));
        store(part * query_steps + (first ? load(out) : Vec{}), out);
      }
    }
  }
}

template <int N>
struct Constant {
  static constexpr int kValue = N;
};

// Calls work(Constant<n>), where the panel is n vectors wide.
template <int Vectors = kTileVectors, class Work>
inline void with_vectors(const PanelScan& scan, Work work) {
  if constexpr (Vectors > 1) {
    if (scan.columns < Vectors * kLanes) return with_vectors<Vectors - 1>(scan, work);
  }
  work(Constant<Vectors>());
}

template <class Kind>
void scan_panel(const PanelScan& scan) {
  with_vectors(scan, [&](auto vectors) {
    constexpr int kVectors = decltype(vectors)::kValue;
    Size row = 0;
    for (; row + kTileRows <= scan.count; row += kTileRows) {
      scan_tile<Kind, kTileRows, kVectors>(scan, row);
    }
    for (; row < scan.count; ++row) scan_tile<Kind, 1, kVectors>(scan, row);
  });
}

// Takes a copy, which the masks cannot alias.
template <int Vectors>
inline Size mark_rows(const PanelScan scan) {
  Size marks = 0;
  for (Size row = 0; row < scan.count; ++row) {
    std::uint64_t mask = 0;
    UNROLLED for (int at = 0; at < Vectors * kLanes; at += kLanes) {
      const Vec scores = load(scan.products + row * Vectors * kLanes + at) + scan.biases[row] +
                         load(scan.error_weights + at) * scan.errors[row] +
                         load(scan.length_weights + at) * scan.lengths[row];
      mask |= greater(scores, load(scan.floors + at)) << at;
    }
    scan.masks[row] = mask;
    marks += __builtin_popcountll(mask);
  }
  return marks;
}

Size mark_pairs(const PanelScan& scan) {
  Size marks = 0;
  with_vectors(scan, [&](auto vectors) { marks = mark_rows<decltype(vectors)::kValue>(scan); });
  return marks;
}

void find_winners(const PanelScan& scan, const GroupWinners& winners) {
  with_vectors(scan, [&](auto vectors) {
    constexpr int kVectors = decltype(vectors)::kValue;
    for (Word group = 0; group < winners.groups; ++group) {
      Vec best[kVectors];
      Words rows[kVectors];
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        best[v] = broadcast(-__builtin_inff()), rows[v] = broadcast(group);
      }
      for (Word row = group; row < scan.count; row += winners.groups) {
        const float bias = scan.biases[row];
        if (bias == __builtin_inff()) continue;  // it says nothing of the point
        UNROLLED for (int v = 0; v < kVectors; ++v) {
          const float* const products = scan.products + (row * kVectors + v) * kLanes;
          __builtin_prefetch(products + kVectors * kLanes, 0, 2);  // the next group's
          const Vec scores = load(products) + bias;
          rows[v] = scores > best[v] ? broadcast(row) : rows[v];
          best[v] = max(scores, best[v]);
        }
      }
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        store(rows[v], winners.points + (group * kVectors + v) * kLanes);
      }
    }
  });
}

}  // namespace
}  // namespace nearclass::simd
