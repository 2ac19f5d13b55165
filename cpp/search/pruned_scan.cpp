// The engine for descriptors. Three tests of rising cost stand between a query and a point: the
// box of the point's block, the distance between their sketches, and the exact distance. The first
// two are lower bounds on the third, so the result is exact.
#include <cmath>
#include <numeric>
#include <vector>

#include "search/blocks.hpp"
#include "search/index.hpp"
#include "search/neighbours.hpp"
#include "search/sketch.hpp"

namespace nearclass {
namespace {

using simd::kBlock;

// The search for one batch of queries, which meet each block together while it is in cache.
template <class Query, class Point>
class Batch {
 public:
  Batch(const Search& search, Size first, View<const Query> queries, View<const Point> reference,
        const Sketcher& sketcher, const Blocks& blocks)
      : k_(search.rows.columns),
        queries_(queries),
        reference_(reference),
        sketcher_(sketcher),
        blocks_(blocks),
        sketches_(queries.rows, sketcher.width()),
        heaps_(queries.rows * k_),
        squared_lengths_(queries.rows),
        reaches_(round_up(queries.rows, simd::kPadding)),
        floors_(queries.rows),
        survivors_(std::min(kGroup, queries.rows) * kBlock) {
    sketcher.sketch(queries, 0, sketches_.view());
    nearest_.reserve(queries.rows);
    for (int query = 0; query < queries.rows; ++query) {
      nearest_.emplace_back(search, first + query, &heaps_[query * k_]);
      squared_lengths_[query] = kernels_.dot(sketches_[query], sketches_[query], sketcher.width());
      tighten(query);
    }
  }

  // Each query starts in its home block, so that its reach is short by the time it meets the rest.
  void run(Workers& workers) {
    std::vector<Size> homes(queries_.rows, -1);
    for (int query = 0; query < queries_.rows; ++query) {
      if (std::isfinite(reaches_[query])) continue;  // it came with a limit
      homes[query] = blocks_.home(sketches_[query]);
      start(query, homes[query]);
    }
    const Buffer columns = blocks_.sorted() ? transposed(sketches_, simd::kPadding) : Buffer();
    std::vector<int> near(reaches_.size());
    for (Size block = 0; block < blocks_.count(); ++block) {
      if (block % 16 == 15) workers.checkpoint();
      Size count = queries_.rows;
      if (blocks_.sorted()) {
        count = kernels_.test_box({blocks_.low(block), blocks_.high(block), blocks_.box_width(),
                                   columns[0], reaches_.data(), columns.columns(), near.data()});
      } else {
        std::iota(near.begin(), near.end(), 0);
      }
      const auto is_home = [&](int query) { return homes[query] == block; };
      count = std::remove_if(near.data(), near.data() + count, is_home) - near.data();
      for (Size first = 0; first < count; first += kGroup) {
        scan(block, &near[first], std::min(kGroup, count - first));
      }
    }
    for (Nearest& nearest : nearest_) nearest.write_result();
  }

 private:
  static constexpr Size kGroup = 48;  // queries whose scores stay in the first-level cache

  struct Survivor {
    int query;
    Neighbour point;
  };

  // With no reach yet, a whole block would survive. Its k best scores rule most of it out.
  void start(int query, Size block) {
    score(block, &query, 1);
    const float* scores = scores_[0];
    std::uint64_t best = masks_[0];
    if (k_ < kBlock) {
      float ranked[kBlock];
      std::copy_n(scores, kBlock, ranked);
      if (k_ > 1) std::nth_element(ranked, ranked + k_ - 1, ranked + kBlock, std::greater<>());
      const float kth = k_ > 1 ? ranked[k_ - 1] : kernels_.block_maximum(scores);
      best &= kernels_.block_mask(scores, std::nextafter(kth, -INFINITY));
    }
    measure(list(query, block, best, survivors_.data()));
    measure(
        list(query, block, kernels_.block_mask(scores, floors_[query]) & ~best, survivors_.data()));
  }

  void scan(Size block, const int* queries, Size count) {
    score(block, queries, count);
    // Few queries have survivors: finding them first saves mispredicted branches.
    std::uint64_t lucky = 0;
    for (Size i = 0; i < count; ++i) lucky |= std::uint64_t{masks_[i] != 0} << i;
    Survivor* end = survivors_.data();
    for (; lucky; lucky &= lucky - 1) {
      const int i = __builtin_ctzll(lucky);
      end = list(queries[i], block, masks_[i], end);
    }
    measure(end);
  }

  void score(Size block, const int* queries, Size count) {
    kernels_.scan_block({blocks_.packed(block), sketcher_.width(), sketches_[0], floors_.data(),
                         queries, count, scores_[0], masks_});
  }

  Survivor* list(int query, Size block, std::uint64_t mask, Survivor* end) const {
    for (; mask; mask &= mask - 1) {
      const Size row = blocks_.rows(block)[__builtin_ctzll(mask)];
      reference_.prefetch(row);
      *end++ = {query, {0, row}};
    }
    return end;
  }

  // All distances come first, with no branch between them, so that their cache misses overlap.
  void measure(Survivor* end) {
    for (Survivor* s = survivors_.data(); s != end; ++s) {
      s->point.distance = exact_distance(kernels_, queries_[s->query], reference_[s->point.row],
                                         reference_.columns);
    }
    for (Survivor* s = survivors_.data(); s != end; ++s) {
      if (nearest_[s->query].offer(s->point)) tighten(s->query);
    }
  }

  // A sketch distance is |query|^2 - 2 * score, so a short distance is a high score.
  void tighten(int query) {
    reaches_[query] = sketcher_.reach(nearest_[query].worst(), squared_lengths_[query]);
    floors_[query] = (squared_lengths_[query] - reaches_[query]) / 2;
  }

  const simd::Kernels& kernels_ = simd::kernels();
  Size k_;
  View<const Query> queries_;
  View<const Point> reference_;
  const Sketcher& sketcher_;
  const Blocks& blocks_;
  Buffer sketches_;
  std::vector<Neighbour> heaps_;
  std::vector<Nearest> nearest_;
  std::vector<float> squared_lengths_, reaches_, floors_;
  std::vector<Survivor> survivors_;
  Buffer scores_{kGroup, kBlock};
  std::uint64_t masks_[kGroup];
};

class PrunedScan : public Index {
 public:
  PrunedScan(Points reference, Workload workload, Workers& workers)
      : reference_(reference),
        sketcher_(reference, workload, workers),
        blocks_(sketch_reference(workers), boxes_pay(workload), workers) {}

  void search(const Search& search, Workers& workers) const override {
    const auto search_all = [&](auto queries, auto reference) {
      const Size size = batch_size(queries.rows, search.rows.columns, workers.threads());
      workers.for_each_run(queries.rows, size, [&](Size first, Size count) {
        Batch(search, first, queries.slice(first, count), reference, sketcher_, blocks_)
            .run(workers);
      });
    };
    std::visit(search_all, search.queries, reference_);
  }

  std::string describe() const override {
    return is_shortened() ? "scan pruned on " + std::to_string(sketcher_.width()) + " coordinates"
                          : "scan";
  }

 private:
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
};

}  // namespace

std::unique_ptr<Index> build_pruned_scan(Points reference, Workload workload, Workers& workers) {
  return std::make_unique<PrunedScan>(reference, workload, workers);
}

}  // namespace nearclass
