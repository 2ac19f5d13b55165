// Every cost in turn. With a handful of queries or of points, building anything would cost more.
#include <cmath>
#include <vector>

#include "search/index.hpp"
#include "search/measure.hpp"
#include "search/neighbours.hpp"

namespace nearclass {
namespace {

class DirectScan : public Index {
 public:
  DirectScan(Points reference, Metric metric) : reference_(reference), metric_(metric) {}

  // The threads share whichever is longer: the reference or the queries.
  void search(const Search& search, Workers& workers) const override {
    const Size queries = count_of(search.queries), rows = count_of(reference_);
    const Size k = search.rows.columns, work = rows * width_of(reference_);
    if (queries > rows) {
      workers.for_each_run(queries, divide_up(kLeastWork, work), [&](Size first, Size count) {
        std::vector<Neighbour> found(count * k);
        scan(search, first, count, 0, rows, found.data(), k, workers);
        for (Size i = 0; i < count; ++i) write_result(search, first + i, &found[i * k], k);
      });
      return;
    }
    const Size slices = std::clamp<Size>(queries * work / kLeastWork, 1, workers.threads());
    const Size each = slices * k;
    std::vector<Neighbour> found(queries * each);
    workers.for_each(queries ? slices : 0, [&](Size slice) {
      scan(search, 0, queries, slice * rows / slices, (slice + 1) * rows / slices,
           &found[slice * k], each, workers);
    });
    for (Size i = 0; i < queries; ++i) write_result(search, i, &found[i * each], each);
  }

  std::string describe() const override { return "direct scan"; }

 private:
  static constexpr Size kLeastWork = 1 << 16;  // coordinates that repay waking a thread
  static constexpr Size kRun = 64;  // points, or as many as stay in the first-level cache

  // Each point is read once for all `count` queries, whose heaps lie `step` apart.
  void scan(const Search& search, Size first, Size count, Size begin, Size end, Neighbour* heaps,
            Size step, Workers& workers) const {
    const Measure measure(metric_, search.queries, reference_);
    std::vector<Nearest> nearest;
    nearest.reserve(count);
    for (Size i = 0; i < count; ++i) nearest.emplace_back(search, first + i, heaps + i * step);
    const auto offer = [&](Size i, Size row) {
      const double cost = measure(first + i, row);
      if (!std::isfinite(cost)) require_searchable_up_to(reference_, row);
      nearest[i].offer({cost, row});
    };

    const simd::Kernels& kernels = simd::kernels();
    const auto *const queries = std::get_if<View<const float>>(&search.queries),
                      *const points = std::get_if<View<const float>>(&reference_);
    const bool is_screened = queries && points && metric_ == Metric::kEuclidean;
    const Size width = width_of(reference_), run = std::clamp<Size>(4096 / width / 4 * 4, 4, kRun);
    const double slack = 1 + (width + 8) * 0x1p-22;
    for (Size row = begin; row < end; row += run) {
      if ((row - begin) / run % 64 == 63) workers.checkpoint();
      const Size rows = std::min(run, end - row);
      for (Size i = 0; i < count; ++i) {
        // A whole run's distances come faster than one at a time, but differ in the last bits.
        float rough[kRun];
        if (is_screened)
          kernels.squared_distances((*queries)[first + i], (*points)[row], rows, width, rough);
        auto reach = static_cast<float>(nearest[i].worst() * slack + 1e-30);
        for (Size r = 0; r < rows; ++r) {
          if (is_screened && rough[r] > reach && rough[r] < INFINITY) continue;
          offer(i, row + r);
          reach = static_cast<float>(nearest[i].worst() * slack + 1e-30);
        }
      }
    }
  }

  Points reference_;
  Metric metric_;
};

}  // namespace

std::unique_ptr<Index> build_direct_scan(Points reference, Metric metric) {
  return std::make_unique<DirectScan>(reference, metric);
}

}  // namespace nearclass
