// The engine for descriptors: it sketches the reference, and shares the queries out in batches.
#include <atomic>

#include "search/axes.hpp"
#include "search/batch.hpp"
#include "search/index.hpp"

namespace nearclass {
namespace {

class PrunedScan : public Index {
 public:
  PrunedScan(Points reference, Sketcher sketcher, Workload workload, Workers& workers)
      : reference_(reference),
        sketcher_(std::move(sketcher)),
        blocks_(sketch_reference(workers), sketcher_, workload.queries >= kRepayingSort, workers) {}

  // Queries unlike the reference can defeat the sketches, so the first few try them for the rest.
  void search(const Search& search, Workers& workers) const override {
    const Size count = count_of(search.queries);
    const Size tried = is_shortened() && count >= 2 * kTrial ? kTrial : count;
    const Size measured = search_range(search, 0, tried, workers);
    if (tried == count) return;
    const Size width = width_of(reference_);
    if (measured * exact_cost(width) < 2 * coded_cost(width) * tried * count_of(reference_)) {
      search_range(search, tried, count - tried, workers);
    } else {
      // A set that searches itself starts over, since it then computes each pair once.
      const Search rest = search.from(are_same(search.queries, reference_) ? 0 : tried);
      const Workload workload{count_of(rest.queries), rest.rows.columns, rest.queries};
      build_coded_scan(reference_, Metric::kEuclidean, workload, workers)->search(rest, workers);
    }
  }

  std::string describe() const override {
    return "scan pruned on " + std::to_string(sketcher_.width()) + " coordinates of " +
           std::to_string(32 / sketcher_.code().per_word) + " bits";
  }

 private:
  static constexpr Size kRepayingSort = 256;  // queries
  static constexpr Size kTrial = 384;

  Size search_range(const Search& search, Size begin, Size size, Workers& workers) const {
    std::atomic<Size> measured{0};
    const Measure measure(Metric::kEuclidean, search.queries, reference_);
    const Size run = batch_size(size, search.rows.columns, workers.threads());
    workers.for_each_run(size, run, [&](Size offset, Size count) {
      measured += Batch(search, begin + offset, count, measure, sketcher_, blocks_).run(workers);
    });
    return measured;
  }

  bool is_shortened() const { return sketcher_.width() < width_of(reference_); }

  Buffer sketch_reference(Workers& workers) const {
    Buffer sketches(count_of(reference_), sketcher_.width(), kUnfilled);
    workers.for_each_run(sketches.rows(), 480, [&](Size first, Size count) {
      sketcher_.sketch(reference_, first, sketches.view().slice(first, count));
    });
    return sketches;
  }

  // Small enough to stay in cache, and to give every thread a share.
  Size batch_size(Size queries, Size k, int threads) const {
    const Size bytes_each = sizeof(float) * sketcher_.width() + sizeof(Neighbour) * k;
    const Size most = std::clamp<Size>((1 << 18) / bytes_each, 6, 576);
    return std::clamp<Size>(round_up(divide_up(queries, threads), 6), 6, most / 6 * 6);
  }

  Points reference_;
  Sketcher sketcher_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Index> build_pruned_scan(Points reference, Workload workload, Workers& workers) {
  const Size width = width_of(reference);
  const bool is_narrow = width < kNarrowestSketched;
  // The coded scan of a set that searches itself has half the pairs to compute.
  if (workload.examples && are_same(*workload.examples, reference)) workload.queries /= 2;
  if (!is_narrow && !axes_may_pay(count_of(reference), width, workload)) return nullptr;
  require_searchable(reference, "reference", workers);
  Sketcher sketcher(reference, workload, workers);
  if (!is_narrow && sketcher.width() == width) return nullptr;
  return std::make_unique<PrunedScan>(reference, std::move(sketcher), workload, workers);
}

}  // namespace nearclass
