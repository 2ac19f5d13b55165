// Functions of the residuals between descriptors and their nearest neighbours in each class.
#pragma once

#include "common/view.hpp"
#include "common/workers.hpp"

namespace nearclass {

// A symmetric matrix is "packed" as its upper triangle, row by row.
constexpr Size packed_size(Size width) { return width * (width + 1) / 2; }

// rows[c][i] is the row of `reference` that descriptor i matches in class c, or -1 for none.
struct Matches {
  View<const float> reference;
  View<const Size> rows;
};

// out[i][c] = r' W_c r for the residual r, or infinity without a match. Each row of `metrics` is
// one width x width matrix.
void mahalanobis_distances(View<const float> descriptors, Matches matches,
                           View<const float> metrics, View<float> out, Workers& workers);

// Row image * classes + c of `out` is the packed sum of r r' over that image's matched residuals.
void residual_scatters(Bags bags, Matches matches, View<float> out, Workers& workers);

}  // namespace nearclass
