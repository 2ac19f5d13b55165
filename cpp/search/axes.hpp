// Which directions a sketch keeps, and how many.
#pragma once

#include "common/buffer.hpp"
#include "search/index.hpp"

namespace nearclass {

constexpr Size kAxisSample = 768;  // rows of the reference
constexpr Size kProbes = 24;       // queries on which pruning is tried

// Whether the searches to come could repay the cost of looking for axes.
bool axes_may_pay(Size reference_rows, Size width, Workload workload);

// The leading principal axes of a centred sample of the reference, one per row: as many as make a
// search for k neighbours cheapest, or none where scanning whole points is cheaper. `probes` are
// kProbes of the queries, or empty where those are not known yet.
Buffer pruning_axes(const Buffer& sample, const Buffer& probes, Size reference_rows, Size k,
                    Workers& workers);

}  // namespace nearclass
