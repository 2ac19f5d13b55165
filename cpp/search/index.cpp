#include "search/index.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <stdexcept>

#include "simd/kernels.hpp"

namespace nearclass {
namespace {

template <class T>
bool are_searchable(const T* values, Size count) {
  if constexpr (std::is_same_v<T, float>) {
    if (std::isfinite(simd::kernels().dot(values, values, count))) return true;
  } else if constexpr (std::is_same_v<T, double>) {
    if (simd::kernels().products_of_doubles(values, values, count).ab < 1e299) return true;
  }
  return std::all_of(values, values + count, [](double value) { return std::abs(value) < 1e150; });
}

template <class T>
void refuse_first_bad_row(View<const T> points, const std::string& name) {
  for (Size row = 0; row < points.rows; ++row) {
    if (are_searchable(points[row], points.columns)) continue;
    throw std::invalid_argument(name + " has NaN, infinity or a value beyond 1e150 in row " +
                                std::to_string(row));
  }
}

}  // namespace

bool are_same(Points queries, Points reference) {
  const auto equals_reference = [&](auto view) {
    const auto* other = std::get_if<decltype(view)>(&reference);
    if (!other || other->rows != view.rows || other->columns != view.columns) return false;
    const Size bytes = view.rows * view.columns * sizeof *view.data;
    return other->data == view.data || std::memcmp(other->data, view.data, bytes) == 0;
  };
  return std::visit(equals_reference, queries);
}

void require_searchable(Points points, const std::string& name, Workers& workers) {
  const auto check = [&](auto view) {
    std::atomic<bool> all_good{true};
    workers.for_each_run(view.rows * view.columns, 1 << 17, [&](Size first, Size count) {
      if (!are_searchable(view.data + first, count)) all_good = false;
    });
    if (!all_good) refuse_first_bad_row(view, name);
  };
  std::visit(check, points);
}

void require_searchable_up_to(Points reference, Size row) {
  const auto check = [&](auto view) {
    if (!are_searchable(view[row], view.columns)) refuse_first_bad_row(view, "reference");
  };
  std::visit(check, reference);
}

// The thresholds are measured crossovers: see benchmarks/README.md.
std::unique_ptr<Index> build_index(Points reference, Metric metric, Method method,
                                   Workload workload, Workers& workers) {
  const Size rows = count_of(reference), width = width_of(reference);
  const bool is_euclidean = metric == Metric::kEuclidean;
  // The scans notice NaN and infinity as they go, which saves them a pass. Only doubles can be
  // finite and too large.
  const bool will_be_scanned = workload.examples && workload.queries > 0;
  if (!will_be_scanned || std::holds_alternative<View<const double>>(reference)) {
    require_searchable(reference, "reference", workers);
  }

  // A tree's cost doubles with each dimension; the scan's grows, slowly, with the points.
  const bool tree_is_faster = workload.queries >= 1024 && rows > 16 &&
                              (width <= 3 || (width <= 12 && rows > 1'000 << width));
  if (is_euclidean && (method == Method::kKdTree || (method == Method::kAuto && tree_is_faster))) {
    return build_kd_tree(reference, workers);
  }
  // Coding a point costs as much as measuring it a few times, and more for a narrow one.
  const bool is_screened = is_euclidean && std::holds_alternative<View<const float>>(reference);
  const Size few_queries = is_screened ? std::min<Size>(6 + 1024 / width, 24) : 4;
  if (workload.queries <= few_queries || rows <= 16) return build_direct_scan(reference, metric);
  auto pruned = is_euclidean ? build_pruned_scan(reference, workload, workers) : nullptr;
  return pruned ? std::move(pruned) : build_coded_scan(reference, metric, workload, workers);
}

}  // namespace nearclass
