// Points rounded to a code, each with a bound on what the rounding changed.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/buffer.hpp"
#include "search/frame.hpp"
#include "simd/kernels.hpp"

namespace nearclass {

// What the product of two coded points says of the true ones, in the frame's units: a range for
// their distance (of directions, for cosines), or for minus their inner product.
struct Range {
  float low, high;
};

// A coded point's length, and how far the true point may be from it. A point that the frame
// cannot hold is coded as the origin, with an infinite error, and so is always measured.
struct Rounding {
  float length, error;
};

// The three values with which the kernel tests a query.
struct Threshold {
  float error_weight, length_weight, floor;
};

// Codes the points of one reference and its queries, and reasons about their products.
class Coder {
 public:
  // With `is_mutual`, a product says as much of the query to the point as the other way round.
  Coder(Points reference, Metric metric, bool is_mutual = false);

  Metric metric() const { return metric_; }
  Size padded_width() const { return round_up(frame_.width(), simd::kCodePadding); }

  // `scratch` holds `padded_width` floats, of which the last must be zeros.
  Rounding encode(const simd::Code& code, Points points, Size row, bool is_query, float* scratch,
                  simd::Word* out) const;

  Range range(float product, Rounding query, Rounding point) const;

  // With these, the kernel marks every pair whose range starts within `reach`.
  float bias(Rounding point) const;
  Threshold threshold(Rounding query, float reach) const;

  // Returns a reach that holds every point which is measured to cost no more than `cost`, or than
  // a point at `high` does.
  float reach_of_cost(double cost, Points queries, Size query) const;
  float reach_of_range(double high) const {
    return static_cast<float>(high + measure_error_ * std::abs(high) + blur_);
  }

 private:
  Metric metric_;
  bool scales_queries_;  // rather than placing them in the frame
  Frame frame_;
  float product_error_;   // of a coded product or squared length, as a share of the lengths
  double measure_error_;  // of an exact cost, as a share of itself
  double blur_ = 1e-10;   // what no rounding, in the frame or of an exact cost, can exceed
};

inline Range Coder::range(float product, Rounding query, Rounding point) const {
  if (metric_ == Metric::kInnerProduct) {
    const float error = (query.length + query.error) * point.error +
                        (query.error + product_error_ * query.length) * point.length;
    return {-product - error, -product + error};
  }
  // By the triangle inequality, the true distance is within both errors of the coded one.
  const float squares = query.length * query.length + point.length * point.length;
  const float square = squares - 2 * product, slack = product_error_ * squares;
  const float error = query.error + point.error;
  return {std::sqrt(std::max(square - slack, 0.0f)) - error,
          std::sqrt(std::max(square + slack, 0.0f)) + error};
}

// Reference points in one code, in the layout of simd::PanelScan.
struct CodedRows {
  CodedRows(const Coder& coder, const simd::Code& code, Size count);

  // Codes the reference's `row` into place `at`.
  void set(Size at, const Coder& coder, Points reference, Size row, float* scratch);

  const simd::Code* code;
  BufferOf<simd::Word> words;
  std::vector<float> biases, errors, lengths;
};

}  // namespace nearclass
