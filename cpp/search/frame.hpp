// The coordinates in which the scans work: centred on the reference, and scaled to about 1, so
// that floats and integers keep the differences between points at any offset and scale.
#pragma once

#include <vector>

#include "search/index.hpp"

namespace nearclass {

class Frame {
 public:
  // For cosines, the frame is that of the points' directions.
  Frame(Points reference, Metric metric, bool is_centred = true);

  Size width() const { return centre_.size(); }
  double scale() const { return scale_; }  // a power of two
  const std::vector<double>& centre() const { return centre_; }

  // Writes (point * factor - centre) * scale, each coordinate to within a rounding of its own
  // size; or, with a factor other than 1, of its size before centring.
  void place(Points points, Size row, float* out, double factor = 1) const;

 private:
  void centre_on(std::vector<const double*> sample);

  std::vector<double> centre_;
  double scale_ = 1;
  std::vector<float> shifts_;  // centre * scale, if floats hold that exactly
};

// Returns 1 over a point's length, or 0 if it is too short for doubles to tell its direction.
double inverse_length(Points points, Size row);

}  // namespace nearclass
