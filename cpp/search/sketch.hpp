// Short float vectors whose distances are lower bounds on the true ones.
//
// A point is centred and scaled. Its sketch is its coordinates along the leading principal axes
// and, last, the length of what those leave out. A point of few dimensions is its own sketch.
#pragma once

#include <cmath>

#include "common/buffer.hpp"
#include "search/frame.hpp"
#include "simd/kernels.hpp"

namespace nearclass {

// What rounding to a code made of a sketch.
struct CodedSketch {
  simd::SketchHeader header;
  float squared_length;
  float error;  // how far it moved
};

class Sketcher {
 public:
  Sketcher(Points reference, Workload workload, Workers& workers);

  Size width() const { return width_; }
  const simd::Code& code() const { return *code_; }
  Size words() const { return divide_up(width_, code_->per_word); }

  // Sketches `out.rows` points, from row `first` on.
  void sketch(Points points, Size first, View<float> out) const;

  CodedSketch encode(const float* sketch, bool is_query, simd::Word* out) const;

  // No point within squared `distance` of a query has a computed sketch distance as large as this.
  // The query's sketch is no longer than `length`.
  float reach(double distance, double length) const {
    // Such a point is no longer than the query plus the distance.
    const double radius = std::sqrt(distance) * frame_.scale();
    const double lengths = 2 * length + radius, apart = radius + sketch_error_ * lengths;
    return static_cast<float>(apart * apart + scan_error_ * lengths * lengths + 1e-30);
  }

 private:
  float normalise(Points points, Size row, float* out) const;
  Buffer sample(Points points, Size count) const;

  Frame frame_;
  Buffer axes_;  // one per column; empty where points are kept whole
  Size width_;
  const simd::Code* code_ = &simd::kernels().fine;
  double sketch_error_;  // of a sketch, as a share of its length
  double scan_error_;    // of a squared distance, as a share of the squared lengths
};

}  // namespace nearclass
