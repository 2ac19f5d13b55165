// The exact cost of a pair. Every engine ends with it, so they all agree to the last bit.
#pragma once

#include "search/index.hpp"
#include "simd/kernels.hpp"

namespace nearclass {

class Measure {
 public:
  Measure(Metric metric, Points queries, Points reference);

  double operator()(Size query, Size row) const {
    return cost_(kernels_, queries_[query], reference_[row], width_);
  }

  void prefetch(Size row) const { reference_.prefetch(row); }
  Size bytes_per_row() const { return reference_.columns; }

 private:
  const simd::Kernels& kernels_ = simd::kernels();
  double (*cost_)(const simd::Kernels&, const void* query, const void* point, Size width);
  View<const char> queries_, reference_;
  Size width_;
};

}  // namespace nearclass
