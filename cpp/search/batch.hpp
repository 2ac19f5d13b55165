// The pruned scan's inner loop. Three tests of rising cost stand between a query and a point: the
// box of the point's block, the distance between their sketches, and the exact distance. The first
// two are lower bounds on the third, so the result is exact.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "search/blocks.hpp"
#include "search/measure.hpp"
#include "search/neighbours.hpp"
#include "search/sketch.hpp"

namespace nearclass {

// The search for one batch of queries, which meet each block together while it is in cache.
class Batch {
 public:
  Batch(const Search& search, Size first, Size count, const Measure& measure,
        const Sketcher& sketcher, const Blocks& blocks)
      : k_(search.rows.columns),
        first_(first),
        count_(count),
        measure_(measure),
        sketcher_(sketcher),
        blocks_(blocks),
        sketches_(count, sketcher.width()),
        words_(count, kernels_.words_for(sketcher.width())),
        heaps_(count * k_),
        steps_(count),
        squared_lengths_(count),
        reaches_(round_up(count, simd::kPadding)),
        floors_(count),
        survivors_(std::min(kGroup, count) * kBlock) {
    sketcher.sketch(search.queries, first, sketches_.view());
    nearest_.reserve(count);
    for (int query = 0; query < count; ++query) {
      nearest_.emplace_back(search, first + query, &heaps_[query * k_]);
      steps_[query] = kernels_.encode(sketches_[query], sketcher.width(), words_[query]);
      squared_lengths_[query] = kernels_.dot(sketches_[query], sketches_[query], sketcher.width());
      tighten(query);
    }
  }

  // Each query starts in its home block, so that its reach is short by the time it meets the rest.
  // Returns how many exact distances it took.
  Size run(Workers& workers) {
    std::vector<Size> homes(count_, -1);
    for (int query = 0; query < count_; ++query) {
      if (std::isfinite(reaches_[query])) continue;  // it came with a limit
      homes[query] = blocks_.home(sketches_[query]);
      start(query, homes[query]);
    }
    const Buffer columns = blocks_.sorted() ? transposed(sketches_, simd::kPadding) : Buffer();
    std::vector<int> near(reaches_.size());
    for (Size block = 0; block < blocks_.count(); ++block) {
      if (block % 16 == 15) workers.checkpoint();
      Size count = count_;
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
    return measured_;
  }

 private:
  static constexpr Size kBlock = simd::kBlock;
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
    kernels_.scan_block({blocks_.words(block), blocks_.steps(block), blocks_.biases(block),
                         words_.columns(), words_[0], steps_.data(), floors_.data(), queries, count,
                         scores_[0], masks_});
  }

  Survivor* list(int query, Size block, std::uint64_t mask, Survivor* end) const {
    for (; mask; mask &= mask - 1) {
      const Size row = blocks_.rows(block)[__builtin_ctzll(mask)];
      measure_.prefetch(row);
      *end++ = {query, {0, row}};
    }
    return end;
  }

  // All distances come first, with no branch between them, so that their cache misses overlap.
  void measure(Survivor* end) {
    measured_ += end - survivors_.data();
    for (Survivor* s = survivors_.data(); s != end; ++s) {
      s->point.cost = measure_(first_ + s->query, s->point.row);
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
  Size k_, first_, count_;
  const Measure& measure_;
  const Sketcher& sketcher_;
  const Blocks& blocks_;
  Buffer sketches_;
  BufferOf<simd::Word> words_;
  std::vector<Neighbour> heaps_;
  std::vector<Nearest> nearest_;
  std::vector<float> steps_, squared_lengths_, reaches_, floors_;
  std::vector<Survivor> survivors_;
  Size measured_ = 0;
  Buffer scores_{kGroup, kBlock};
  std::uint64_t masks_[kGroup];
};

}  // namespace nearclass
