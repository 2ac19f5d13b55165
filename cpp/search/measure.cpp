#include "search/measure.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

namespace nearclass {
namespace {

// A point as the wider type T. The result lasts until this thread's next call for the same Side.
template <class T, int Side, class Given>
const T* widened(const simd::Kernels& kernels, const Given* point, Size width) {
  if constexpr (std::is_same_v<T, Given>) {
    return point;
  } else {
    thread_local std::vector<T> copy;
    copy.resize(width);
    if constexpr (std::is_same_v<T, float>) {
      kernels.widen_halves(&point->bits, width, copy.data());
    } else {
      std::copy_n(widened<float, Side>(kernels, point, width), width, copy.begin());
    }
    return copy.data();
  }
}

// By subtraction, which unlike |a|^2 - 2 a.b + |b|^2 stays accurate far from the origin.
double squared_distance(const simd::Kernels& kernels, const double* a, const double* b,
                        Size width) {
  return kernels.squared_distance_of_doubles(a, b, width);
}

bool squares_fit_floats(float distance) { return distance > 1e-30f && distance < 1e30f; }

double squared_distance(const simd::Kernels& kernels, const float* a, const float* b, Size width) {
  const float distance = kernels.squared_distance(a, b, width);
  if (squares_fit_floats(distance)) return distance;
  if (distance == 0 && std::memcmp(a, b, width * sizeof *a) == 0) return 0;
  return squared_distance(kernels, widened<double, 0>(kernels, a, width),
                          widened<double, 1>(kernels, b, width), width);
}

simd::Products products(const simd::Kernels& kernels, const float* a, const float* b, Size width) {
  return kernels.products(a, b, width);
}

simd::Products products(const simd::Kernels& kernels, const double* a, const double* b,
                        Size width) {
  return kernels.products_of_doubles(a, b, width);
}

template <Metric kMetric, class Query, class Point>
double cost(const simd::Kernels& kernels, const void* query, const void* point, Size width) {
  using T = std::conditional_t<std::max(sizeof(Query), sizeof(Point)) == 8, double, float>;
  const T* a = widened<T, 0>(kernels, static_cast<const Query*>(query), width);
  const T* b = widened<T, 1>(kernels, static_cast<const Point*>(point), width);
  if constexpr (kMetric == Metric::kEuclidean) return squared_distance(kernels, a, b, width);
  const auto [ab, aa, bb] = products(kernels, a, b, width);
  if (kMetric == Metric::kInnerProduct || !std::isfinite(ab)) return -ab;
  // A point at the origin has no direction: its cosine is 0, as in scikit-learn.
  return aa > 0 && bb > 0 ? -std::clamp(ab / (std::sqrt(aa) * std::sqrt(bb)), -1.0, 1.0) : -0.0;
}

template <class Query, class Point>
auto cost_function(Metric metric, View<const Query>, View<const Point>) {
  if (metric == Metric::kEuclidean) return cost<Metric::kEuclidean, Query, Point>;
  return metric == Metric::kCosine ? cost<Metric::kCosine, Query, Point>
                                   : cost<Metric::kInnerProduct, Query, Point>;
}

View<const char> bytes_of(Points points) {
  const auto as_bytes = [](auto view) {
    return View<const char>{reinterpret_cast<const char*>(view.data), view.rows,
                            view.columns * Size{sizeof *view.data}};
  };
  return std::visit(as_bytes, points);
}

}  // namespace

Measure::Measure(Metric metric, Points queries, Points reference)
    : cost_(std::visit([&](auto a, auto b) { return cost_function(metric, a, b); }, queries,
                       reference)),
      queries_(bytes_of(queries)),
      reference_(bytes_of(reference)),
      width_(width_of(reference)),
      goes_by_fours_(cost_ == cost<Metric::kEuclidean, float, float> &&
                     width_ % simd::kStride == 0) {}

void Measure::fill(Pair* pairs, Size count) const {
  Pair* const end = pairs + count;
  for (; goes_by_fours_ && end - pairs >= 4; pairs += 4) {
    simd::FourPairs four;
    for (int i = 0; i < 4; ++i) {
      four.a[i] = reinterpret_cast<const float*>(queries_[pairs[i].query]);
      four.b[i] = reinterpret_cast<const float*>(reference_[pairs[i].row]);
    }
    float distances[4];
    kernels_.four_squared_distances(four, width_, distances);
    for (int i = 0; i < 4; ++i) {
      pairs[i].cost =
          squares_fit_floats(distances[i]) ? distances[i] : (*this)(pairs[i].query, pairs[i].row);
    }
  }
  for (; pairs != end; ++pairs) pairs->cost = (*this)(pairs->query, pairs->row);
}

}  // namespace nearclass
