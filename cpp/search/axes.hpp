// Which directions a sketch keeps, and how many.
#pragma once

#include "common/buffer.hpp"
#include "search/index.hpp"
#include "simd/kernels.hpp"

namespace nearclass {

constexpr Size kNarrowestSketched = 24;  // dimensions
constexpr Size kWidestSketch = 128;
constexpr Size kAxisSample = 768;  // rows of the reference
constexpr Size kProbes = 24;       // queries on which pruning is tried

// What the coded scan and an exact distance cost for one pair, in multiply-adds of the fine code.
// They are fitted to timings, and the first is set low: a slim gain is not worth taking.
inline double coded_cost(Size width) { return 32 + 0.3 * width; }
inline double exact_cost(Size width) { return 4000 + 24.0 * width; }

// Whether the searches to come could repay the cost of looking for axes.
bool axes_may_pay(Size reference_rows, Size width, Workload workload);

struct Pruning {
  Buffer axes;  // one per row
  const simd::Code* code;
};

// The leading principal axes of a centred sample of the reference: as many, and in such a code, as
// make the searches to come cheapest; or none where the coded scan is cheaper. `probes` are
// kProbes of the queries, or empty where those are not known yet.
Pruning choose_pruning(const Buffer& sample, const Buffer& probes, Size reference_rows,
                       Workload workload, Workers& workers);

}  // namespace nearclass
