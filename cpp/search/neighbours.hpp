// One query's best neighbours so far.
#pragma once

#include <algorithm>
#include <limits>

#include "search/index.hpp"

namespace nearclass {

struct Neighbour {
  static constexpr Size kNone = std::numeric_limits<Size>::max();

  double cost = std::numeric_limits<double>::infinity();
  Size row = kNone;

  // What a point must beat to be found at all.
  static Neighbour limit_of(const Search& search, Size query) {
    return search.limits ? Neighbour{search.limits[query]} : Neighbour{};
  }

  // A total order, so that the result does not depend on the order of the search.
  bool operator<(const Neighbour& other) const {
    return cost < other.cost || (cost == other.cost && row < other.row);
  }
};

// Writes the first k of `count` sorted neighbours as a query's result.
inline void write_sorted(const Search& search, Size query, const Neighbour* found, Size count) {
  const auto write = [&](auto costs) {
    for (Size i = 0; i < costs.columns; ++i) {
      const bool is_found = i < count && found[i].row != Neighbour::kNone;
      costs[query][i] = is_found ? found[i].cost : Neighbour{}.cost;
      search.rows[query][i] = is_found ? found[i].row : -1;
    }
  };
  std::visit(write, search.costs);
}

inline void write_result(const Search& search, Size query, Neighbour* found, Size count) {
  std::sort(found, found + count);
  write_sorted(search, query, found, count);
}

// The k nearest points offered to one query, as a max-heap in borrowed storage.
class Nearest {
 public:
  Nearest(const Search& search, Size query, Neighbour* heap)
      : search_(&search), query_(query), heap_(heap), k_(search.rows.columns) {
    std::fill_n(heap_, k_, Neighbour::limit_of(search, query));
  }

  double worst() const { return heap_[0].cost; }

  // Returns whether the point is now among the nearest.
  bool offer(Neighbour point) {
    if (!(point < heap_[0]) || !search_->admits(query_, point.row)) return false;
    Size hole = 0;
    for (Size child = 1; child < k_; child = 2 * hole + 1) {
      if (child + 1 < k_ && heap_[child] < heap_[child + 1]) ++child;
      if (!(point < heap_[child])) break;
      heap_[hole] = heap_[child];
      hole = child;
    }
    heap_[hole] = point;
    return true;
  }

  void write_result() { nearclass::write_result(*search_, query_, heap_, k_); }

 private:
  const Search* search_;
  Size query_;
  Neighbour* heap_;
  Size k_;
};

}  // namespace nearclass
