// The exact cost of a pair. Every engine ends with it, so they all agree to the last bit.
#pragma once

#include "search/index.hpp"
#include "simd/kernels.hpp"

namespace nearclass {

struct Pair {
  Size query, row;
  double cost;
};

class Measure {
 public:
  Measure(Metric metric, Points queries, Points reference);

  double operator()(Size query, Size row) const {
    return cost_(kernels_, queries_[query], reference_[row], width_);
  }

  // Fills in the same costs, sooner than one at a time. Neighbouring pairs best share their row.
  void fill(Pair* pairs, Size count) const;

  void prefetch(Size row) const { reference_.prefetch(row); }

 private:
  const simd::Kernels& kernels_ = simd::kernels();
  double (*cost_)(const simd::Kernels&, const void* query, const void* point, Size width);
  View<const char> queries_, reference_;
  Size width_;
  bool goes_by_fours_;
};

}  // namespace nearclass
