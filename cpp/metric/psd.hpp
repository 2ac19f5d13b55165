// Projection onto the positive semidefinite cone.
#pragma once

#include "common/view.hpp"
#include "common/workers.hpp"

namespace nearclass {

// Symmetrises each row's width x width matrix and clips its negative eigenvalues, in place.
void project_psd(View<float> matrices, Size width, Workers& workers);

}  // namespace nearclass
