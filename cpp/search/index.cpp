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
  }
  return std::all_of(values, values + count, [](double value) { return std::abs(value) < 1e150; });
}

}  // namespace

void require_searchable(Points points, const std::string& name, Workers& workers) {
  const auto check = [&](auto view) {
    std::atomic<bool> all_good{true};
    workers.for_each_run(view.rows * view.columns, 1 << 17, [&](Size first, Size count) {
      if (!are_searchable(view.data + first, count)) all_good = false;
    });
    for (Size row = 0; !all_good && row < view.rows; ++row) {
      if (are_searchable(view[row], view.columns)) continue;
      throw std::invalid_argument(name + " has NaN, infinity or a value beyond 1e150 in row " +
                                  std::to_string(row));
    }
  };
  std::visit(check, points);
}

// The thresholds are measured crossovers: see docs/performance.md.
std::unique_ptr<Index> build_index(Points reference, Method method, Workload workload,
                                   Workers& workers) {
  if (method == Method::kKdTree) return build_kd_tree(reference, workers);
  if (workload.queries <= 16 || count_of(reference) <= 16) return build_direct_scan(reference);
  // A tree's cost doubles with each dimension; the scan's grows, slowly, with the points.
  const Size width = width_of(reference);
  const bool tree_is_faster = width <= 3 || (width <= 12 && count_of(reference) > 20'000 << width);
  if (method == Method::kAuto && tree_is_faster && workload.queries >= 1024) {
    return build_kd_tree(reference, workers);
  }
  return build_pruned_scan(reference, workload, workers);
}

}  // namespace nearclass
