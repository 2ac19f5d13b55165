// Which instruction sets this processor has.
#pragma once

#include <vector>

#include "simd/kernels.hpp"

namespace nearclass::simd {

// Best first; the last is always the portable one.
std::vector<const Kernels*> supported_kernels();

}  // namespace nearclass::simd
