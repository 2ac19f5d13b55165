// One thread's queries of a kd-tree, one after the other: what they take from the leaves.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "search/kd_cells.hpp"
#include "search/least_values.hpp"
#include "search/measure.hpp"
#include "search/neighbours.hpp"

namespace nearclass {

// A result set for nanoflann. Distances are estimated in vectors of Real, and only the points still
// in the running at the end are measured, as in the other engines, to the last bit.
template <class T, class Real>
class KdQuery {
 public:
  KdQuery(const KdCells<T>& cells, const Search& search) : cells_(cells), search_(search) {}

  // Writes a query's result. `walk` takes this result set through the tree.
  template <class Walk>
  void answer(Size query, const double* point, Walk walk) {
    if (!repeats(query, point)) {
      query_ = query;
      std::copy_n(point, width_, pair_[0]);
      const double limit = Neighbour::limit_of(search_, query).cost;
      // The last queries were close by. Reaching a little farther than they did nearly always
      // finds k points, and passes over most of those that the heap would take only to drop.
      for (double reach = std::min(limit, usual_reach_ * margin_);; reach = limit) {
        least_.reset(reach);
        count_ = 0;
        walk();
        if (least_.greatest() < reach || !(reach < limit)) break;
      }
      usual_reach_ = 0.875 * usual_reach_ + 0.125 * least_.greatest() + 1e-300;  // never denormal
      measure_the_nearest(limit);
    }
    write_result(search_, query, found_.data(), count_);
  }

  // No estimate or bound above this belongs to a neighbour, whatever the rounding.
  double worstDist() const {
    return least_.greatest() * slack_ + std::numeric_limits<double>::min();
  }

  bool addPoint(double, Size leaf) {
    const Size first = cells_[leaf].first, count = cells_[leaf].count;
    const Size room = count_ + kKdLeafSize + k_;
    if (Size(found_.size()) < room) found_.resize(2 * room);
    if (cells_[leaf].is_one_point) {
      const double cost = measure(first);
      for (Size i = 0, added = 0; i < count && added < k_; ++i) added += add(cost, first + i);
    } else {
      for (Size i = 0; i < count; i += kRun) add_if_near(first + i, std::min(kRun, count - i));
    }
    return true;
  }

 private:
  static constexpr Size kRun = KdColumns<T>::kPadding;
  // Estimates outside this range may have underflowed or overflowed.
  static constexpr double kLeast = sizeof(Real) == 4 ? 1e-30 : 0;
  static constexpr double kGreatest = sizeof(Real) == 4 ? 1e30 : 1e308;

  // Whether the last query's result is this one's too.
  bool repeats(Size query, const double* point) const {
    const auto is_same = [&](auto* values) { return !values || values[query] == values[query_]; };
    return query_ >= 0 && std::equal(point, point + width_, pair_[0]) &&
           is_same(search_.query_groups) && is_same(search_.limits);
  }

  void add_if_near(Size first, Size count) {
    using P = Pack<Real>;
    constexpr int kVectors = kRun / P::kLanes;
    const auto squares = [&](Size axis, int v) {
      const auto gap = P::load(points_.column(axis) + first + v * P::kLanes) - pair_[0][axis];
      return gap * gap;
    };
    typename P::Vector sums[kVectors];
    for (int v = 0; v < kVectors; ++v) sums[v] = squares(0, v);
    for (Size axis = 1; axis < width_; ++axis) {
      for (int v = 0; v < kVectors; ++v) sums[v] += squares(axis, v);
    }

    const double worst = std::max(worstDist(), kLeast);
    const Real bound = worst < kGreatest ? worst : std::numeric_limits<Real>::infinity();
    decltype(sums[0] <= bound) bits = {};
    for (int v = kVectors - 1; v >= 0; --v) bits = (bits << P::kLanes) - (sums[v] <= bound);
    unsigned within = 0;  // a bit for each point
    for (int lane = 0; lane < P::kLanes; ++lane) within |= bits[lane] << lane;

    Real estimates[kRun];
    std::memcpy(estimates, sums, sizeof sums);
    for (within &= (1u << count) - 1; within; within &= within - 1) {
      const int i = __builtin_ctz(within);
      const bool is_sound = estimates[i] >= kLeast && estimates[i] <= kGreatest;
      add(is_sound ? estimates[i] : measure(first + i), first + i);
    }
  }

  bool add(double estimate, Size place) {
    if (!search_.admits(query_, points_.row(place))) return false;
    least_.offer(estimate);
    found_[count_++] = {estimate, place};
    return true;
  }

  // Turns the estimates and places that were found into costs and rows.
  void measure_the_nearest(double limit) {
    const double worst = worstDist();
    Size kept = 0;
    for (Size i = 0; i < count_; ++i) {
      const Neighbour point = found_[i];
      found_[kept] = point, kept += point.cost <= worst;
    }
    count_ = 0;
    for (Size i = 0; i < kept; ++i) {
      const Neighbour point{measure(found_[i].row), points_.row(found_[i].row)};
      found_[count_] = point, count_ += point.cost <= limit;
    }
  }

  double measure(Size place) {
    points_.copy_point(place, pair_[1]);
    return measure_(0, 1);
  }

  const KdCells<T>& cells_;
  const KdColumns<T>& points_ = cells_.points();
  const Search& search_;
  const Size width_ = points_.width(), k_ = search_.rows.columns;
  const double slack_ = 1 + (width_ + 8) * 0x1p-21;
  // Reaches 2.5 standard deviations more than k points, where they are spread evenly.
  const double margin_ = std::pow(1 + 2.5 / std::sqrt(k_), 2.0 / width_);
  double usual_reach_ = 0;
  BufferOf<Real> pair_{2, width_};  // the query, and a point to measure
  const Measure measure_{Metric::kEuclidean, View<const Real>(pair_), View<const Real>(pair_)};
  LeastValues least_{k_};
  std::vector<Neighbour> found_;
  Size query_ = -1, count_ = 0;
};

}  // namespace nearclass
