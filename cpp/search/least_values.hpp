// The k least values so far, as a max-heap that has no branch to mispredict.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "common/view.hpp"

namespace nearclass {

class LeastValues {
 public:
  explicit LeastValues(Size k) : k_(k) {
    while (k >> levels_) ++levels_;
    heap_.resize(Size{1} << levels_, -std::numeric_limits<double>::infinity());
  }

  void reset(double limit) { std::fill_n(&heap_[1], k_, limit); }
  double greatest() const { return heap_[1]; }

  void offer(double value) {
    Size parent = 1;
    for (int level = 1; level < levels_; ++level) {
      const double left = heap_[2 * parent], right = heap_[2 * parent + 1];
      heap_[parent] = std::max(std::max(left, right), std::min(heap_[parent], value));
      parent = 2 * parent + (left < right);
    }
    heap_[parent] = std::min(heap_[parent], value);
  }

 private:
  Size k_;
  int levels_ = 0;
  std::vector<double> heap_;
};

}  // namespace nearclass
