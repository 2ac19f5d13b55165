// Which directions a sketch keeps, and how many.
#pragma once

#include "common/buffer.hpp"
#include "search/index.hpp"

namespace nearclass {

constexpr Size kAxisSample = 768;

// Whether the searches to come could repay the cost of looking for axes.
bool axes_may_pay(Size reference_rows, Size width, Workload workload);

// The leading principal axes of a centred sample of the reference, one per row: as many as make a
// search for k neighbours cheapest, or none where scanning whole points is cheaper.
Buffer pruning_axes(const Buffer& sample, Size reference_rows, Size k, Workers& workers);

}  // namespace nearclass
