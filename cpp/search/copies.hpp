// Which rows of a reference hold the same point.
#pragma once

#include <algorithm>
#include <vector>

#include "common/buffer.hpp"
#include "common/workers.hpp"

namespace nearclass {

class Copies {
 public:
  Copies(Points reference, Workers& workers);

  // A distinct point's lowest row, and the next row that equals a row; -1 after the last.
  Size first(Size point) const { return nexts_.empty() ? point : firsts_[point]; }
  Size next(Size row) const { return nexts_.empty() ? -1 : nexts_[row]; }

  template <class T>
  BufferOf<T> distinct_points(Points reference) const {
    BufferOf<T> points(firsts_.size(), width_of(reference), kUnfilled);
    const auto copy = [&](auto view) {
      for (Size i = 0; i < points.rows(); ++i) std::copy_n(view[first(i)], view.columns, points[i]);
    };
    std::visit(copy, reference);
    return points;
  }

 private:
  std::vector<Size> firsts_, nexts_;
};

}  // namespace nearclass
