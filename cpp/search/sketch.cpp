#include "search/sketch.hpp"

#include <algorithm>
#include <cmath>

#include "search/axes.hpp"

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
  sketch_error_ = 16 * kRoundoff;  // from the frame, and from measuring what a code changes
  scan_error_ = 4 * (full_width + 8) * kRoundoff;
  if (!axes_may_pay(rows, full_width, workload)) return;

  // A query that is in the sample would find itself at once, and make any sketch look good.
  const bool has_probes = workload.examples && !are_same(*workload.examples, reference);
  const Buffer probes = has_probes ? sample(*workload.examples, kProbes) : Buffer();
  const auto [axes, code] = choose_pruning(sample(reference, std::min(rows, kAxisSample)), probes,
                                           rows, workload, workers);
  if (axes.rows() == 0) return;

  width_ = axes.rows() + 1, code_ = code;
  axes_ = transposed(axes, simd::kPadding);
  std::for_each(axes_[0], axes_[full_width], [](float& value) { value *= kAxisLength; });
  // The projection errs by at most sqrt(width) * full_width roundoffs of a point's length, and the
  // last coordinate by ten times that.
  sketch_error_ += 11 * std::sqrt(width_) * full_width * kRoundoff;
}

// Returns the squared length.
float Sketcher::normalise(Points points, Size row, float* out) const {
  frame_.place(points, row, out);
  const auto square = [&] { return simd::kernels().dot(out, out, frame_.width()); };
  if (const float usual = square(); usual < kFarthest * kFarthest) return usual;
  for (Size axis = 0, axes = frame_.width(); axis < axes; ++axis) {
    const float capped = out[axis] < kFarthest ? out[axis] : kFarthest;
    out[axis] = capped > -kFarthest ? capped : -kFarthest;
  }
  return square();
}

Buffer Sketcher::sample(Points points, Size count) const {
  Buffer sampled(count, width_of(points));
  for (Size i = 0; i < count; ++i) {
    normalise(points, sampled_row(i, count, count_of(points)), sampled[i]);
  }
  return sampled;
}

CodedSketch Sketcher::encode(const float* sketch, bool is_query, simd::Word* out) const {
  const simd::Kernels& kernels = simd::kernels();
  float rounded[kWidestSketch];
  std::fill(std::copy_n(sketch, width_, rounded), rounded + words() * code_->per_word, 0.0f);
  return {code_->encode_sketch(rounded, width_, is_query, out),
          kernels.dot(rounded, rounded, width_),
          std::sqrt(kernels.squared_distance(sketch, rounded, width_))};
}

void Sketcher::sketch(Points points, Size first, View<float> out) const {
  if (axes_.rows() == 0) {
    for (Size i = 0; i < out.rows; ++i) normalise(points, first + i, out[i]);
    return;
  }
  const simd::Kernels& kernels = simd::kernels();
  const Size full_width = axes_.rows(), padded = axes_.columns(), last = width_ - 1;
  const Size run = std::min<Size>(out.rows, 24);
  std::vector<float> squares(run);
  Buffer whole(run, full_width), projected(run, padded);
  for (Size done = 0; done < out.rows; done += run) {
    const Size count = std::min(run, out.rows - done);
    for (Size i = 0; i < count; ++i) squares[i] = normalise(points, first + done + i, whole[i]);
    kernels.multiply({{whole[0], full_width, 1},
                      axes_[0],
                      padded,
                      projected[0],
                      padded,
                      count,
                      full_width,
                      padded});
    for (Size i = 0; i < count; ++i) {
      const float rest = squares[i] - kernels.dot(projected[i], projected[i], padded);
      std::copy_n(projected[i], last, out[done + i]);
      out[done + i][last] = std::sqrt(std::max(rest, 0.0f));
    }
  }
}

}  // namespace nearclass
