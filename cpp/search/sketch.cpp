#include "search/sketch.hpp"

#include <algorithm>
#include <cmath>

#include "search/axes.hpp"
#include "simd/kernels.hpp"

namespace nearclass {
namespace {

constexpr double kRoundoff = 0x1p-24;

// Far outliers are clamped so that their squares fit a float. Clamping never lengthens a distance.
constexpr float kFarthest = 0x1p40f;

// Slightly short axes leave at least 1/8 of a point's length to the last coordinate, whose square
// root would otherwise magnify rounding without limit. The bound holds for any axes this short.
const float kAxisLength = std::sqrt(63.0f / 64);

}  // namespace

Sketcher::Sketcher(Points reference, Workload workload, Workers& workers)
    : frame_(reference, Metric::kEuclidean), width_(width_of(reference)) {
  const Size rows = count_of(reference), full_width = width_;
  // Encoding moves each coordinate by half a step, and a little more for its own rounding.
  sketch_error_ = 4 * kRoundoff + 0.6 * std::sqrt(full_width) / simd::kStepsPerLength;
  scan_error_ = 4 * (full_width + 8) * kRoundoff;
  if (!axes_may_pay(rows, full_width, workload)) return;

  const Buffer probes = workload.examples ? sample(*workload.examples, kProbes) : Buffer();
  const Buffer axes = pruning_axes(sample(reference, std::min(rows, kAxisSample)), probes, rows,
                                   workload.k, workers);
  if (axes.rows() == 0) return;

  width_ = axes.rows() + 1;
  axes_ = transposed(axes, simd::kPadding);
  std::for_each(axes_[0], axes_[full_width], [](float& value) { value *= kAxisLength; });
  // The projection errs by at most sqrt(width) * full_width roundoffs of a point's length, and the
  // last coordinate by ten times that.
  sketch_error_ += 11 * std::sqrt(width_) * full_width * kRoundoff;
}

void Sketcher::normalise(Points points, Size row, float* out) const {
  frame_.place(points, row, out);
  for (Size axis = 0, axes = frame_.width(); axis < axes; ++axis) {
    const float capped = out[axis] < kFarthest ? out[axis] : kFarthest;
    out[axis] = capped > -kFarthest ? capped : -kFarthest;
  }
}

Buffer Sketcher::sample(Points points, Size count) const {
  Buffer sampled(count, width_of(points));
  for (Size i = 0; i < count; ++i) {
    normalise(points, sampled_row(i, count, count_of(points)), sampled[i]);
  }
  return sampled;
}

void Sketcher::sketch(Points points, Size first, View<float> out) const {
  const auto normalise_rows = [&](Size from, View<float> target) {
    for (Size i = 0; i < target.rows; ++i) normalise(points, from + i, target[i]);
  };
  if (axes_.rows() == 0) return normalise_rows(first, out);

  const simd::Kernels& kernels = simd::kernels();
  const Size full_width = axes_.rows(), padded = axes_.columns(), last = width_ - 1;
  const Size run = std::min<Size>(out.rows, 48);
  Buffer whole(run, full_width), projected(run, padded);
  for (Size done = 0; done < out.rows; done += run) {
    const Size count = std::min(run, out.rows - done);
    normalise_rows(first + done, whole.view().slice(0, count));
    kernels.multiply({{whole[0], full_width, 1},
                      axes_[0],
                      padded,
                      projected[0],
                      padded,
                      count,
                      full_width,
                      padded});
    for (Size i = 0; i < count; ++i) {
      const float rest = kernels.dot(whole[i], whole[i], full_width) -
                         kernels.dot(projected[i], projected[i], padded);
      std::copy_n(projected[i], last, out[done + i]);
      out[done + i][last] = std::sqrt(std::max(rest, 0.0f));
    }
  }
}

}  // namespace nearclass
