#include "search/blocks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nearclass {

using simd::kBlock;

// Later principal axes are too narrow to keep a query out of a box.
constexpr Size kMostBoxAxes = 16;

Blocks::Blocks(const Buffer& sketches, bool sorted, Workers& workers)
    : order_(sketches.rows()),
      words_(divide_up(sketches.rows(), kBlock),
             simd::kernels().words_for(sketches.columns()) * kBlock),
      steps_(count(), kBlock),
      biases_(count(), kBlock),
      low_(count(), std::min(sketches.columns(), kMostBoxAxes)),
      high_(count(), box_width()) {
  std::iota(order_.begin(), order_.end(), 0);
  if (sorted) sort(sketches, workers);
  workers.for_each_run(count(), 16, [&](Size first, Size blocks) {
    for (Size block = first; block < first + blocks; ++block) pack(sketches, block);
  });
}

Size Blocks::home(const float* sketch) const {
  if (!sorted()) return 0;
  Range range{0, count()};
  while (range.end - range.begin > 1) {
    const Split& split = splits_[range.middle()];
    (sketch[split.axis] < split.value ? range.end : range.begin) = range.middle();
  }
  return range.begin;
}

void Blocks::sort(const Buffer& sketches, Workers& workers) {
  splits_.resize(count());
  for (std::vector<Range> level{{0, count()}}; !level.empty();) {
    std::vector<Range> next;
    level.erase(std::remove_if(level.begin(), level.end(),
                               [](Range range) { return range.end - range.begin == 1; }),
                level.end());
    workers.for_each(level.size(), [&](Size i) { split(sketches, level[i]); });
    for (const Range range : level) {
      next.insert(next.end(), {{range.begin, range.middle()}, {range.middle(), range.end}});
    }
    level = std::move(next);
  }
}

// Halves a range of blocks along the axis on which its points vary most.
void Blocks::split(const Buffer& sketches, Range range) {
  Size* const rows = &order_[range.begin * kBlock];
  const Size size = std::min<Size>(range.end * kBlock, order_.size()) - range.begin * kBlock;

  constexpr Size kSample = 64;
  float sums[kMostBoxAxes] = {}, squares[kMostBoxAxes] = {};
  for (Size i = 0; i < kSample; ++i) {
    const float* sketch = sketches[rows[i * size / kSample]];
    for (Size axis = 0; axis < box_width(); ++axis) {
      const float offset = sketch[axis] - sketches[rows[0]][axis];
      sums[axis] += offset;
      squares[axis] += offset * offset;
    }
  }
  for (Size axis = 0; axis < box_width(); ++axis)
    squares[axis] -= sums[axis] * sums[axis] / kSample;
  const Size axis = std::max_element(squares, squares + box_width()) - squares;

  std::vector<std::pair<float, Size>> keyed(size);
  for (Size i = 0; i < size; ++i) keyed[i] = {sketches[rows[i]][axis], rows[i]};
  const auto middle = keyed.begin() + (range.middle() - range.begin) * kBlock;
  std::nth_element(keyed.begin(), middle, keyed.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  for (Size i = 0; i < size; ++i) rows[i] = keyed[i].second;
  splits_[range.middle()] = {axis, middle->first};
}

void Blocks::pack(const Buffer& sketches, Size block) {
  const simd::Kernels& kernels = simd::kernels();
  const Size width = sketches.columns(), size = std::min(kBlock, sketches.rows() - block * kBlock);
  std::vector<float> sketch(width);
  std::vector<simd::Word> encoded(kernels.words_for(width));
  std::fill_n(biases_[block], kBlock, -INFINITY);  // the last block's empty places never score
  std::fill_n(low_[block], box_width(), INFINITY);
  std::fill_n(high_[block], box_width(), -INFINITY);
  for (Size i = 0; i < size; ++i) {
    std::copy_n(sketches[rows(block)[i]], width, sketch.data());
    steps_[block][i] = kernels.encode(sketch.data(), width, encoded.data());
    for (std::size_t w = 0; w < encoded.size(); ++w) words_[block][w * kBlock + i] = encoded[w];
    biases_[block][i] = -kernels.dot(sketch.data(), sketch.data(), width) / 2;
    for (Size axis = 0; axis < box_width(); ++axis) {
      low_[block][axis] = std::min(low_[block][axis], sketch[axis]);
      high_[block][axis] = std::max(high_[block][axis], sketch[axis]);
    }
  }
}

}  // namespace nearclass
