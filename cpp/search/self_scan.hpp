// The coded scan of a set that searches itself, in which each product serves both of its points.
#pragma once

#include "search/refine.hpp"

namespace nearclass {

// The queries must be the reference, and the coder a mutual one.
void scan_itself(const ScanSetting& setting, const CodedRows& points);

}  // namespace nearclass
