// The engine for descriptors: it sketches the reference, and shares the queries out in batches.
#include <atomic>

#include "search/batch.hpp"
#include "search/index.hpp"

namespace nearclass {
namespace {

class PrunedScan : public Index {
 public:
  PrunedScan(Points reference, Workload workload, Workers& workers)
      : reference_(reference),
        sketcher_(reference, workload, workers),
        blocks_(sketch_reference(workers), boxes_pay(workload), workers) {}

  // Queries unlike the reference can defeat the sketches, so the first few try them for the rest.
  void search(const Search& search, Workers& workers) const override {
    const Size count = count_of(search.queries);
    const Size tried = is_shortened() && count >= 2 * kTrial ? kTrial : count;
    const Size measured = search_range(search, 0, tried, workers);
    if (tried == count) return;
    const double saved =
        count_of(reference_) * (1 - double(sketcher_.width()) / width_of(reference_));
    if (kExactCost * measured < saved * tried) {
      search_range(search, tried, count - tried, workers);
    } else {
      unpruned(workers)->search_range(search, tried, count - tried, workers);
    }
  }

  std::string describe() const override {
    return is_shortened() ? "scan pruned on " + std::to_string(sketcher_.width()) + " coordinates"
                          : "scan";
  }

 private:
  static constexpr Size kTrial = 384;
  static constexpr double kExactCost = 12;  // of an exact distance, in scanned whole points

  Size search_range(const Search& search, Size begin, Size size, Workers& workers) const {
    std::atomic<Size> measured{0};
    const auto search_all = [&](auto queries, auto reference) {
      const Size run = batch_size(size, search.rows.columns, workers.threads());
      workers.for_each_run(size, run, [&](Size offset, Size count) {
        const Size first = begin + offset;
        Batch batch(search, first, queries.slice(first, count), reference, sketcher_, blocks_);
        measured += batch.run(workers);
      });
    };
    std::visit(search_all, search.queries, reference_);
    return measured;
  }

  // Built on first need. Threads that race to build it each get one, and the last is kept.
  std::shared_ptr<const PrunedScan> unpruned(Workers& workers) const {
    auto scan = std::atomic_load(&unpruned_);
    if (!scan) {
      scan = std::make_shared<PrunedScan>(reference_, Workload{0, 1}, workers);
      std::atomic_store(&unpruned_, scan);
    }
    return scan;
  }

  bool is_shortened() const { return sketcher_.width() < width_of(reference_); }

  // Boxes need a few coordinates that carry much of the distance, and queries to repay the sort.
  bool boxes_pay(Workload workload) const {
    return (is_shortened() || sketcher_.width() < 24) && workload.queries >= 256;
  }

  Buffer sketch_reference(Workers& workers) const {
    Buffer sketches(count_of(reference_), sketcher_.width());
    workers.for_each_run(sketches.rows(), 480, [&](Size first, Size count) {
      sketcher_.sketch(reference_, first, sketches.view().slice(first, count));
    });
    return sketches;
  }

  // Small enough to stay in cache, and to give every thread a share.
  Size batch_size(Size queries, Size k, int threads) const {
    const Size bytes_each = sizeof(float) * sketcher_.width() + sizeof(Neighbour) * k;
    const Size most = std::clamp<Size>((1 << 18) / bytes_each, 6, 384);
    return std::clamp<Size>(round_up(divide_up(queries, threads), 6), 6, most / 6 * 6);
  }

  Points reference_;
  Sketcher sketcher_;
  Blocks blocks_;
  mutable std::shared_ptr<const PrunedScan> unpruned_;
};

}  // namespace

std::unique_ptr<Index> build_pruned_scan(Points reference, Workload workload, Workers& workers) {
  return std::make_unique<PrunedScan>(reference, workload, workers);
}

}  // namespace nearclass
