// The pruned scan's inner loop. Three tests of rising cost stand between a query and a point: the
// box of the point's block, the distance between their sketches, and the exact distance. The first
// two are lower bounds on the third, so the result is exact.
#pragma once

#include <cmath>
#include <numeric>
#include <utility>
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
        words_(count, sketcher.words()),
        heaps_(count * k_),
        queries_(count),
        homes_(count),
        reaches_(round_up(count, simd::kPadding)),
        survivors_(kMostWaiting + kBlock) {
    sketcher.sketch(search.queries, first, sketches_.view());
    nearest_.reserve(count);
    for (int query = 0; query < count; ++query) {
      nearest_.emplace_back(search, first + query, &heaps_[query * k_]);
      coded_.push_back(sketcher.encode(sketches_[query], true, words_[query]));
      queries_[query].header = coded_.back().header;
      tighten(query);
    }
  }

  // Each query starts in its home block, so that its reach is short by the time it meets the rest.
  // Returns how many exact distances it took.
  Size run(Workers& workers) {
    for (int query = 0; query < count_; ++query) {
      if (std::isinf(reaches_[query])) start(query);  // unless it came with a limit
    }
    measure();

    Buffer columns(blocks_.box_width(), reaches_.size());
    for (Size axis = 0; axis < columns.rows(); ++axis) {
      for (Size query = 0; query < count_; ++query) columns[axis][query] = sketches_[query][axis];
    }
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
      for (Size first = 0; first < count; first += kGroup) {
        scan(block, &near[first], std::min(kGroup, count - first));
      }
      measure();
    }
    for (Nearest& nearest : nearest_) nearest.write_result();
    return measured_;
  }

 private:
  static constexpr Size kBlock = simd::kBlock;
  static constexpr Size kMostWaiting = 64;  // survivors
  static constexpr Size kGroup = 48;        // queries whose scores stay in the first-level cache

  struct Home {
    Size block = -1;
    std::uint64_t measured;  // of its points
  };

  // With no reach yet, a whole block would survive. Its k best scores give it one.
  void start(int query) {
    const Size block = blocks_.home(sketches_[query]);
    score(block, &query, 1);
    const float* scores = scores_[0];
    float floor = -INFINITY;
    if (k_ < kBlock) {
      float negated[kBlock];
      std::transform(scores, scores + kBlock, negated, std::negate<>());
      const float kth =
          k_ > 1 ? -kernels_.bound_of_lowest(negated, kBlock, k_) : kernels_.block_maximum(scores);
      floor = std::nextafter(kth, floor);
    }
    homes_[query] = {block, kernels_.block_mask(scores, floor)};
    list(query, block, homes_[query].measured);
  }

  void scan(Size block, const int* queries, Size count) {
    for (std::uint64_t marks = score(block, queries, count); marks; marks &= marks - 1) {
      const int i = __builtin_ctzll(marks), query = queries[i];
      const std::uint64_t measured = homes_[query].block == block ? homes_[query].measured : 0;
      list(query, block, kernels_.block_mask(scores_[i], queries_[query].floor) & ~measured);
    }
  }

  std::uint64_t score(Size block, const int* queries, Size count) {
    return sketcher_.code().scan_block({blocks_.words(block), blocks_.steps(block),
                                        blocks_.biases(block), words_.columns(), words_[0],
                                        queries_.data(), queries, count, scores_[0]});
  }

  void list(int query, Size block, std::uint64_t mask) {
    for (; mask; mask &= mask - 1) {
      Pair& pair = survivors_[waiting_++];
      pair.query = first_ + query, pair.row = blocks_.rows(block)[__builtin_ctzll(mask)];
      measure_.prefetch(pair.row);
    }
    if (waiting_ >= kMostWaiting) measure();
  }

  // All distances come first, with no branch between them, so that their cache misses overlap.
  void measure() {
    measure_.fill(survivors_.data(), waiting_);
    for (Size i = 0; i < waiting_; ++i) {
      const auto [query, row, cost] = survivors_[i];
      if (nearest_[query - first_].offer({cost, row})) tighten(query - first_);
    }
    measured_ += std::exchange(waiting_, 0);
  }

  // A point survives if its code is within the radius, plus its own error, of the query's code.
  // Squared and multiplied out, that is the kernel's test.
  void tighten(int query) {
    const CodedSketch& coded = coded_[query];
    const float length = std::sqrt(coded.squared_length) + coded.error;
    reaches_[query] = sketcher_.reach(nearest_[query].worst(), length);
    const float radius = std::sqrt(reaches_[query]) + coded.error;
    queries_[query].floor = (coded.squared_length - radius * radius) / 2;
    // Without a reach the scores stay finite, for `start` to rank them.
    queries_[query].allowance = std::isfinite(radius) ? radius * blocks_.error() : 0;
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
  std::vector<CodedSketch> coded_;
  std::vector<simd::BlockQuery> queries_;
  std::vector<Home> homes_;
  std::vector<float> reaches_;
  std::vector<Pair> survivors_;
  Size waiting_ = 0, measured_ = 0;
  Buffer scores_{kGroup, kBlock};
};

}  // namespace nearclass
