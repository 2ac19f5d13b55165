#include "search/frame.hpp"

#include <algorithm>
#include <cmath>

#include "search/measure.hpp"
#include "simd/kernels.hpp"

namespace nearclass {
namespace {

constexpr Size kSample = 32;
constexpr double kOutlier = 4;  // times the median deviation

bool fits_float(double factor) { return factor > 1e-30 && factor < 1e30; }

}  // namespace

double inverse_length(Points points, Size row) {
  const double square = -Measure(Metric::kInnerProduct, points, points)(row, row);
  return square > 1e-280 ? 1 / std::sqrt(square) : 0;
}

Frame::Frame(Points reference, Metric metric, bool is_centred) : centre_(width_of(reference)) {
  const Size rows = count_of(reference), samples = std::min(rows, kSample);
  std::vector<double> values(samples * width());
  std::vector<const double*> sample(samples);
  for (Size i = 0; i < samples; ++i) {
    const Size row = sampled_row(i, samples, rows);
    require_searchable_up_to(reference, row);
    const double factor = metric == Metric::kCosine ? inverse_length(reference, row) : 1;
    const auto copy = [&](auto view) {
      std::transform(view[row], view[row] + width(), &values[i * width()],
                     [&](double value) { return value * factor; });
    };
    std::visit(copy, reference);
    sample[i] = &values[i * width()];
  }
  centre_on(std::move(sample));
  if (!is_centred) std::fill(centre_.begin(), centre_.end(), 0);

  const auto is_held = [&](double value) { return std::abs(value) * scale_ < 1e30; };
  if (std::holds_alternative<View<const double>>(reference)) return;
  if (!std::all_of(centre_.begin(), centre_.end(), is_held)) return;
  for (double& value : centre_) {
    shifts_.push_back(static_cast<float>(value * scale_));
    value = shifts_.back() / scale_;
  }
}

// A trimmed mean, so that a few outliers do not squeeze the other points into the last digits.
void Frame::centre_on(std::vector<const double*> sample) {
  for (;;) {
    // Summing offsets gives identical points exactly their own mean.
    const double* const first = sample[0];
    std::fill(centre_.begin(), centre_.end(), 0);
    for (const double* point : sample) {
      for (Size axis = 0; axis < width(); ++axis) centre_[axis] += point[axis] - first[axis];
    }
    for (Size axis = 0; axis < width(); ++axis) {
      centre_[axis] = first[axis] + centre_[axis] / sample.size();
    }

    std::vector<double> squares;
    for (const double* point : sample) {
      squares.push_back(simd::kernels().squared_distance_of_doubles(point, &centre_[0], width()));
    }
    std::vector<double> ranked = squares;
    std::sort(ranked.begin(), ranked.end());
    const double typical = ranked[ranked.size() / 2];
    std::vector<const double*> kept;
    for (std::size_t i = 0; i < sample.size(); ++i) {
      if (squares[i] <= kOutlier * kOutlier * typical) kept.push_back(sample[i]);
    }
    if (kept.size() == sample.size()) {
      if (typical > 1e-290 && typical < 1e308) scale_ = std::ldexp(1, -std::ilogb(typical) / 2);
      return;
    }
    sample = std::move(kept);
  }
}

void Frame::place(Points points, Size row, float* out, double factor) const {
  const simd::Kernels& kernels = simd::kernels();
  const auto place_row = [&](auto view) {
    const auto* point = view[row];
    if constexpr (!std::is_same_v<decltype(point), const double*>) {
      if (!shifts_.empty() && fits_float(factor * scale_)) {
        const float* floats = out;
        if constexpr (std::is_same_v<decltype(point), const Half*>) {
          kernels.widen_halves(&point->bits, width(), out);
        } else {
          floats = point;
        }
        return kernels.scale_and_shift(floats, factor * scale_, shifts_.data(), width(), out);
      }
    }
    const double* const centre = centre_.data();
    for (Size axis = 0, axes = width(); axis < axes; ++axis) {
      out[axis] = static_cast<float>((double{point[axis]} * factor - centre[axis]) * scale_);
    }
  };
  std::visit(place_row, points);
}

}  // namespace nearclass
