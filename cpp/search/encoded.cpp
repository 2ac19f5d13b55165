#include "search/encoded.hpp"

#include "search/measure.hpp"

namespace nearclass {
namespace {

constexpr Size kFetchAhead = 1024;  // bytes
constexpr float kRoundoff = 0x1p-24f;
constexpr float kLargestSquare = 1e30f;  // of a length whose products stay within floats
constexpr float kLeastLength = 1e-18f;   // keeps an infinite error from meeting a zero

double squared_length(const std::vector<double>& point) {
  return simd::kernels().products_of_doubles(point.data(), point.data(), point.size()).aa;
}

}  // namespace

// Inner products keep their order when the reference is moved, or a query is scaled. Where each
// point is both, neither is possible.
Coder::Coder(Points reference, Metric metric, bool is_mutual)
    : metric_(metric),
      scales_queries_(metric == Metric::kInnerProduct && !is_mutual),
      frame_(reference, metric, metric != Metric::kInnerProduct || !is_mutual),
      product_error_(2 * (simd::kSegment + frame_.width() / simd::kSegment + 32) * kRoundoff),
      measure_error_(2 * (frame_.width() + 16) * kRoundoff) {
  const double double_error = (frame_.width() + 16) * 0x1p-50;
  if (metric == Metric::kCosine) {
    blur_ += frame_.scale() * (8 * kRoundoff + std::sqrt(double_error));
  } else if (metric == Metric::kInnerProduct) {
    blur_ += frame_.scale() * double_error * std::sqrt(squared_length(frame_.centre()));
  }
}

Rounding Coder::encode(const simd::Code& code, Points points, Size row, bool is_query,
                       float* scratch, simd::Word* out) const {
  const bool is_only_scaled = scales_queries_ && is_query;
  const bool is_direction = metric_ == Metric::kCosine || is_only_scaled;
  const double factor = is_direction ? inverse_length(points, row) : 1;
  if (is_only_scaled) {
    const auto scale = [&](auto view) {
      std::transform(view[row], view[row] + view.columns, scratch,
                     [&](double value) { return static_cast<float>(value * factor); });
    };
    std::visit(scale, points);
  } else {
    frame_.place(points, row, scratch, factor);
  }

  const auto end_of_row = [&](auto view) {
    return reinterpret_cast<std::uintptr_t>(view[row + 1]);
  };
  const std::uintptr_t upcoming = std::visit(end_of_row, points) + kFetchAhead;
  const auto [kept, lost] = code.encode({scratch, padded_width(), is_query, out, upcoming});
  if (factor == 0 || !(kept < kLargestSquare)) {
    std::fill_n(out, code.words_for(padded_width()), 0);
    return {kLeastLength, INFINITY};
  }
  const float length = std::sqrt(kept) + kLeastLength;
  const float blur = is_only_scaled ? 0 : static_cast<float>(blur_);
  return {length, std::sqrt(lost) * (1 + product_error_) + 8 * kRoundoff * length + blur};
}

// The tests below are `range(...).low <= reach`, multiplied out. They allow for twice the error
// of a product, which leaves room for their own rounding.
float Coder::bias(Rounding point) const {
  if (metric_ == Metric::kInnerProduct) return 0;
  const float error = point.error * (1 + product_error_);
  return (error * error - (1 - 2 * product_error_) * point.length * point.length) / 2;
}

Threshold Coder::threshold(Rounding query, float reach) const {
  if (metric_ == Metric::kInnerProduct) {
    return {(query.length + query.error) * (1 + product_error_),
            query.error + 2 * product_error_ * query.length, -reach};
  }
  const float radius = (reach + query.error) * (1 + product_error_);
  return {radius, 0,
          ((1 - 2 * product_error_) * query.length * query.length - radius * radius) / 2};
}

float Coder::reach_of_cost(double cost, Points queries, Size query) const {
  if (metric_ != Metric::kInnerProduct) {
    const double square = metric_ == Metric::kCosine ? 2 + 2 * cost : cost;
    return reach_of_range(std::sqrt(std::max(square, 0.0)) * frame_.scale());
  }
  const double factor = scales_queries_ ? inverse_length(queries, query) : frame_.scale();
  const View<const double> centre{frame_.centre().data(), 1, frame_.width()};
  const double cost_of_centre = Measure(metric_, queries, centre)(query, 0);
  const double high = (cost - cost_of_centre) * factor * frame_.scale();
  return factor == 0 ? INFINITY : reach_of_range(std::max(high, -1e37));
}

CodedRows::CodedRows(const Coder& coder, const simd::Code& chosen, Size count)
    : code(&chosen),
      words(count, chosen.words_for(coder.padded_width()), kUnfilled),
      biases(count),
      errors(count),
      lengths(count) {}

void CodedRows::set(Size at, const Coder& coder, Points reference, Size row, float* scratch) {
  const Rounding point = coder.encode(*code, reference, row, false, scratch, words[at]);
  if (std::isinf(point.error)) require_searchable_up_to(reference, row);
  biases[at] = coder.bias(point);
  errors[at] = point.error;
  lengths[at] = point.length;
}

}  // namespace nearclass
