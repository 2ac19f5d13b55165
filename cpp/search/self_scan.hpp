// The coded scan of a set that searches itself, in which each product serves both of its points.
#pragma once

#include "search/settle.hpp"

namespace nearclass {

// The queries must be the reference, and the coder a mutual one.
void scan_itself(const SieveSetting& setting, const CodedRows& points);

}  // namespace nearclass
