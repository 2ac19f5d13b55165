#include "search/blocks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nearclass {

using simd::kBlock;

// Later principal axes are too narrow to keep a query out of a box.
constexpr Size kMostBoxAxes = 16;

// A box is narrow only along the axes that were split, and each level of the tree splits one.
static Size split_axes(Size blocks) { return 2 + std::ilogb(blocks); }

Blocks::Blocks(const Buffer& sketches, const Sketcher& sketcher, bool sorted, Workers& workers)
    : order_(sketches.rows()),
      words_(divide_up(sketches.rows(), kBlock), sketcher.words() * kBlock),
      steps_(count(), kBlock),
      biases_(count(), kBlock),
      low_(count(), std::min({sketches.columns(), kMostBoxAxes, split_axes(count())})),
      high_(count(), box_width()) {
  std::iota(order_.begin(), order_.end(), 0);
  if (sorted) sort(sketches, workers);
  std::vector<float> errors(count());
  workers.for_each_run(count(), 16, [&](Size first, Size blocks) {
    for (Size block = first; block < first + blocks; ++block)
      errors[block] = pack(sketches, sketcher, block);
  });
  error_ = *std::max_element(errors.begin(), errors.end());
}

Size Blocks::home(const float* sketch) const {
  if (!sorted()) return 0;
  Range range{0, count()};
  while (range.end - range.begin > 1) {
    const Split& split = splits_[range.middle()];
    const Size is_right = sketch[split.axis] >= split.value, middle = range.middle();
    range = {range.begin + is_right * (middle - range.begin),
             middle + is_right * (range.end - middle)};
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

// Returns the largest error, in steps.
float Blocks::pack(const Buffer& sketches, const Sketcher& sketcher, Size block) {
  const Size size = std::min(kBlock, sketches.rows() - block * kBlock);
  std::vector<simd::Word> encoded(sketcher.words());
  std::fill_n(biases_[block], kBlock, -INFINITY);  // the last block's empty places never score
  std::fill_n(low_[block], box_width(), INFINITY);
  std::fill_n(high_[block], box_width(), -INFINITY);
  float worst = 0;
  for (Size i = 0; i < size; ++i) {
    const float* const sketch = sketches[rows(block)[i]];
    const auto [header, squared_length, error] = sketcher.encode(sketch, false, encoded.data());
    for (std::size_t w = 0; w < encoded.size(); ++w) words_[block][w * kBlock + i] = encoded[w];
    steps_[block][i] = header.step;
    biases_[block][i] = (error * error - squared_length) / 2;
    worst = std::max(worst, error / header.step);
    for (Size axis = 0; axis < box_width(); ++axis) {
      low_[block][axis] = std::min(low_[block][axis], sketch[axis]);
      high_[block][axis] = std::max(high_[block][axis], sketch[axis]);
    }
  }
  return worst;
}

}  // namespace nearclass
