// Points stored axis by axis, and the steps by which a kd-tree reorders them.
#pragma once

#include <algorithm>
#include <numeric>

#include "common/buffer.hpp"
#include "common/workers.hpp"

namespace nearclass {

// The 16 bytes that every processor has, SSE2 or NEON. Leaves are too small to repay a dispatch.
template <class T>
struct Pack {
  static constexpr int kLanes = 16 / sizeof(T);
  typedef T Vector __attribute__((vector_size(16)));

  template <class Given>
  static Vector load(const Given* source) {
    Vector vector = {};
    for (int lane = 0; lane < kLanes; ++lane) vector[lane] = source[lane];
    return vector;
  }
};

template <class T>
struct Interval {
  T low, high;
};

// A point has a row, as it was given, and a place in the columns. Threads may reorder different
// runs of places at once.
template <class T>
class KdColumns {
 public:
  static constexpr Size kPadding = 16;  // zeros after each column, for whole vectors to read

  KdColumns(Points points, Workers& workers)
      : columns_(width_of(points), count_of(points) + kPadding, kUnfilled),
        rows_(1, count_of(points), kUnfilled) {
    const auto transpose = [&](auto view) {
      workers.for_each_run(count(), divide_up(1 << 19, width()), [&](Size first, Size run) {
        std::iota(rows_[0] + first, rows_[0] + first + run, first);
        for (Size axis = 0; axis < width(); ++axis) {
          for (Size i = first; i < first + run; ++i) columns_[axis][i] = view[i][axis];
        }
      });
    };
    std::visit(transpose, points);
    for (Size axis = 0; axis < width(); ++axis) std::fill_n(columns_[axis] + count(), kPadding, 0);
  }

  Size count() const { return rows_.columns(); }
  Size width() const { return columns_.rows(); }
  const T* column(Size axis) const { return columns_[axis]; }
  Size row(Size place) const { return rows_[0][place]; }

  template <class Real>
  void copy_point(Size place, Real* point) const {
    for (Size axis = 0; axis < width(); ++axis) point[axis] = columns_[axis][place];
  }

  Interval<T> range(Size axis, Size first, Size count) const {
    using P = Pack<T>;
    const T* values = columns_[axis] + first;
    auto low = values[0] - typename P::Vector{}, high = low;
    Size i = 0;
    for (; i + 2 * P::kLanes <= count; i += 2 * P::kLanes) {
      const auto a = P::load(values + i), b = P::load(values + i + P::kLanes);
      const auto less = a < b ? a : b, more = a > b ? a : b;
      low = low < less ? low : less, high = high > more ? high : more;
    }
    Interval<T> all{values[0], values[0]};
    const auto include = [&](T from, T to) {
      all = {std::min(all.low, from), std::max(all.high, to)};
    };
    for (; i < count; ++i) include(values[i], values[i]);
    for (int lane = 0; lane < P::kLanes; ++lane) include(low[lane], high[lane]);
    return all;
  }

  Size copies_of_the_first(Size first, Size count) const {
    Size copies = 0;
    for (Size place = first + 1; place < first + count; ++place) {
      Size axis = 0;
      while (axis < width() && columns_[axis][place] == columns_[axis][first]) ++axis;
      copies += axis == width();
    }
    return copies;
  }

  // Puts first the points below `cut`, and returns their number. Those on the wrong side are listed
  // in `strays`, which takes no branch to mispredict, and then swapped in pairs.
  Size partition(Size axis, T cut, Size first, Size count, Size* strays) {
    const T* keys = columns_[axis] + first;
    Size below = 0, found = 0;
    for (Size i = 0; i < count; ++i) below += keys[i] < cut;
    for (Size i = 0; i < below; ++i) strays[found] = i, found += !(keys[i] < cut);
    for (Size i = below; i < count; ++i) strays[found] = i, found += keys[i] < cut;
    const auto swap_strays = [strays, pairs = found / 2](auto* values) {
      for (Size i = 0; i < pairs; ++i) std::swap(values[strays[i]], values[strays[pairs + i]]);
    };
    for (Size other = 0; other < width(); ++other) swap_strays(columns_[other] + first);
    swap_strays(rows_[0] + first);
    return below;
  }

  void sort_equal_points(Size first, Size count) {
    std::sort(rows_[0] + first, rows_[0] + first + count);
  }

 private:
  BufferOf<T> columns_;
  BufferOf<Size> rows_;
};

}  // namespace nearclass
