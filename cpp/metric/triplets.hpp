// The large-margin objective of image-to-class metric learning (DA-NBNN, equation 4).
#pragma once

#include "common/view.hpp"
#include "common/workers.hpp"

namespace nearclass {

struct TripletProblem {
  View<const float> scatters;  // packed; row image * classes + c
  const Size* labels;          // by image
  const double* pulls;         // by image: the weight of its distance to its own class
  const double* pushes;        // by image: the weight of its margin violations
  Size width;
};

struct TripletLoss {
  double value = 0;
  Size active = 0;  // triplets that violate the margin
};

// The sum over images of pull * D(own) + push * sum over rivals of max(0, 1 + D(own) - D(rival)),
// where D(c) = trace(W_c S_c). Writes each D to `distances` (images x classes), and the gradient
// in the shape of `metrics`: one width x width matrix per row.
TripletLoss triplet_loss(const TripletProblem& problem, View<const float> metrics,
                         View<float> distances, View<float> gradient, Workers& workers);

}  // namespace nearclass
