#include "search/refine.hpp"

#include <numeric>

#include "search/measure.hpp"

namespace nearclass {
namespace {

constexpr Size kMostCopied = 1 << 22;  // bytes of queries

// A pair to measure, and the place for its cost.
struct Turn {
  Size row;
  std::uint32_t query, place;
};
using Turns = std::vector<Turn, CacheAligned<Turn>>;  // which starts unfilled

// A counting sort, of the points that query i has from starts[i] on. It leaves the last bits of a
// row unsorted where few rows have a turn.
Turns in_order_of_rows(const Neighbour* points, const std::vector<Size>& starts, Size rows) {
  const Size count = starts.back();
  int shift = 0;
  while (rows >> shift > 2 * count) ++shift;
  std::vector<std::uint32_t> next((rows >> shift) + 2);
  for (Size place = 0; place < count; ++place) ++next[(points[place].row >> shift) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  Turns turns(count);
  for (std::uint32_t query = 0, place = 0; place < count; ++query) {
    for (; place < starts[query + 1]; ++place) {
      turns[next[points[place].row >> shift]++] = {points[place].row, query, place};
    }
  }
  return turns;
}

void measure_in_turn(const Turns& turns, const Measure& measure, Neighbour* points,
                     Workers& workers) {
  constexpr Size kAtOnce = 4;
  Pair pairs[kAtOnce];
  for (Size first = 0, end = turns.size(); first < end; first += kAtOnce) {
    if (first % 4096 == 0) workers.checkpoint();
    const Size count = std::min(kAtOnce, end - first);
    for (Size i = 0; i < count; ++i) {
      pairs[i].query = turns[first + i].query, pairs[i].row = turns[first + i].row;
      const Size ahead = first + i + kAtOnce;
      if (ahead < end && turns[ahead].row != turns[ahead - 1].row)
        measure.prefetch(turns[ahead].row);
    }
    measure.fill(pairs, count);
    for (Size i = 0; i < count; ++i) points[turns[first + i].place].cost = pairs[i].cost;
  }
}

// The queries go through the reference together, so that each point is fetched once for them all.
// The likely candidates go first, and their costs rule out nearly all the rest.
void refine_together(const ScanSetting& setting, Size first_query, Points queries,
                     Shortlist* shortlists) {
  const Measure measure(setting.coder.metric(), queries, setting.reference);
  const Size count = count_of(queries), rows = count_of(setting.reference);
  Size listed = 0;
  for (Size i = 0; i < count; ++i) listed += shortlists[i].size();
  std::vector<Neighbour> taken(listed);
  Neighbour* const points = taken.data();
  std::vector<Size> starts(count + 1);
  for (const bool only_likely : {true, false}) {
    for (Size i = 0; i < count; ++i) {
      const float reach = only_likely ? shortlists[i].likely_reach() : INFINITY;
      starts[i + 1] = shortlists[i].take(reach, points + starts[i]) - points;
    }
    measure_in_turn(in_order_of_rows(points, starts, rows), measure, points, setting.workers);
    for (Size i = 0; i < count; ++i) {
      const double cost = shortlists[i].keep_best(points + starts[i], points + starts[i + 1]);
      shortlists[i].narrow_to(
          setting.coder.reach_of_cost(cost, setting.search.queries, first_query + i));
    }
  }
}

// NumPy's rows seldom start on a cache line, and the queries are read many times.
template <class T>
void refine_copies(const ScanSetting& setting, Size first_query, View<const T> queries,
                   Shortlist* shortlists) {
  const Size runs = divide_up(queries.rows * queries.columns * sizeof(T), kMostCopied);
  BufferOf<T> copies(divide_up(queries.rows, runs), queries.columns, kUnfilled);
  for (Size first = 0; first < queries.rows; first += copies.rows()) {
    const Size count = std::min(copies.rows(), queries.rows - first);
    std::copy(queries[first], queries[first + count], copies[0]);
    refine_together(setting, first_query + first, View<const T>(copies).slice(0, count),
                    shortlists + first);
  }
}

}  // namespace

void refine(const ScanSetting& setting, Size first_query, Shortlist* shortlists, Size count) {
  const auto refine_view = [&](auto queries) {
    refine_copies(setting, first_query, queries.slice(first_query, count), shortlists);
  };
  std::visit(refine_view, setting.search.queries);
}

}  // namespace nearclass
