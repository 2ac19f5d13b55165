// The reference's sketches, packed for the scan in blocks of near neighbours.
#pragma once

#include <vector>

#include "common/buffer.hpp"
#include "common/workers.hpp"
#include "search/sketch.hpp"

namespace nearclass {

class Blocks {
 public:
  // With `sorted`, blocks are the leaves of a kd-tree, and so have boxes small enough to skip.
  Blocks(const Buffer& sketches, const Sketcher& sketcher, bool sorted, Workers& workers);

  Size count() const { return words_.rows(); }
  bool sorted() const { return !splits_.empty(); }

  // In the layout of simd::BlockScan. A point's bias is (error^2 - length^2) / 2.
  const simd::Word* words(Size block) const { return words_[block]; }
  const float* steps(Size block) const { return steps_[block]; }
  const float* biases(Size block) const { return biases_[block]; }
  float error() const { return error_; }  // the farthest that a point moved, in its own steps
  const Size* rows(Size block) const { return &order_[block * simd::kBlock]; }

  // The corners of a block's box, in the first `box_width` coordinates.
  Size box_width() const { return low_.columns(); }
  const float* low(Size block) const { return low_[block]; }
  const float* high(Size block) const { return high_[block]; }

  // The block that a sketch falls in, where its search best starts.
  Size home(const float* sketch) const;

 private:
  struct Split {
    Size axis;
    float value;
  };
  struct Range {  // of blocks
    Size begin, end;
    Size middle() const { return (begin + end) / 2; }
  };

  void sort(const Buffer& sketches, Workers& workers);
  void split(const Buffer& sketches, Range range);
  float pack(const Buffer& sketches, const Sketcher& sketcher, Size block);

  std::vector<Size> order_;
  std::vector<Split> splits_;  // by the first block to the right of each
  BufferOf<simd::Word> words_;
  Buffer steps_, biases_, low_, high_;
  float error_;
};

}  // namespace nearclass
