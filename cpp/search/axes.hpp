// Which directions a sketch keeps, and how many.
#pragma once

#include "common/buffer.hpp"
#include "search/index.hpp"

namespace nearclass {

constexpr Size kNarrowestSketched = 24;  // dimensions
constexpr Size kAxisSample = 768;        // rows of the reference
constexpr Size kProbes = 24;             // queries on which pruning is tried

// What the coded scan and an exact distance cost for one pair, in multiply-adds of the pruned scan.
// They are fitted to timings, and the first is set low: a slim gain is not worth taking.
inline double coded_cost(Size width) { return 22 + 0.25 * width; }
inline double exact_cost(Size width) { return 1800 + 12.0 * width; }

// Whether the searches to come could repay the cost of looking for axes.
bool axes_may_pay(Size reference_rows, Size width, Workload workload);

// The leading principal axes of a centred sample of the reference, one per row: as many as make a
// search for k neighbours cheapest, or none where the coded scan is cheaper. `probes` are
// kProbes of the queries, or empty where those are not known yet.
Buffer pruning_axes(const Buffer& sample, const Buffer& probes, Size reference_rows, Size k,
                    Workers& workers);

}  // namespace nearclass
