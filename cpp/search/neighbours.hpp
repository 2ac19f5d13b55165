// What all engines share: the exact distance, and one query's best neighbours so far.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "search/index.hpp"
#include "simd/kernels.hpp"

namespace nearclass {

// By subtraction, which unlike |a|^2 - 2 a.b + |b|^2 stays accurate far from the origin.
template <class A, class B>
double exact_distance(const simd::Kernels& kernels, const A* a, const B* b, Size width) {
  if constexpr (std::is_same_v<A, float> && std::is_same_v<B, float>) {
    const float distance = kernels.squared_distance(a, b, width);
    if (distance > 1e-30f && distance < 1e30f) return distance;  // else squares left float's range
  }
  constexpr Size kChains = 4;
  const auto term = [&](Size i) { return (double{a[i]} - b[i]) * (double{a[i]} - b[i]); };
  double sums[kChains] = {};
  Size i = 0;
  for (; i + kChains <= width; i += kChains) {
    for (Size chain = 0; chain < kChains; ++chain) sums[chain] += term(i + chain);
  }
  for (; i < width; ++i) sums[0] += term(i);
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

struct Neighbour {
  static constexpr Size kNone = std::numeric_limits<Size>::max();

  double distance = std::numeric_limits<double>::infinity();
  Size row = kNone;

  // A total order, so that the result does not depend on the order of the search.
  bool operator<(const Neighbour& other) const {
    return distance < other.distance || (distance == other.distance && row < other.row);
  }
};

// The k nearest points offered to one query, as a max-heap in borrowed storage.
class Nearest {
 public:
  Nearest(const Search& search, Size query, Neighbour* heap)
      : search_(&search), query_(query), heap_(heap), k_(search.rows.columns) {
    std::fill_n(heap_, k_, search.limits ? Neighbour{search.limits[query]} : Neighbour{});
  }

  double worst() const { return heap_[0].distance; }

  bool admits(Size row) const {
    return !search_->query_groups ||
           search_->query_groups[query_] != search_->reference_groups[row];
  }

  // Returns whether the point is now among the nearest.
  bool offer(Neighbour point) {
    if (!(point < heap_[0]) || !admits(point.row)) return false;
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

  void write_result() {
    std::sort(heap_, heap_ + k_);
    for (Size i = 0; i < k_; ++i) {
      const bool found = heap_[i].row != Neighbour::kNone;
      search_->distances[query_][i] = found ? static_cast<float>(heap_[i].distance) : INFINITY;
      search_->rows[query_][i] = found ? heap_[i].row : -1;
    }
  }

 private:
  const Search* search_;
  Size query_;
  Neighbour* heap_;
  Size k_;
};

}  // namespace nearclass
