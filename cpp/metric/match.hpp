// The match kernel between images (DA-NBNN, equation 1).
#pragma once

#include "common/view.hpp"
#include "common/workers.hpp"

namespace nearclass {

// out[i][j] is the mean of (f . g)^power over the descriptors f of left[i] and g of right[j].
// Where both sides are the same bags, only half of it is computed.
void match_kernel(Bags left, Bags right, int power, View<double> out, Workers& workers);

}  // namespace nearclass
