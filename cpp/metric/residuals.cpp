#include "metric/residuals.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/buffer.hpp"
#include "simd/kernels.hpp"

namespace nearclass {
namespace {

using simd::kPadding;

// Fills the first rows of `out` with descriptors less their matches, and zeros for the unmatched.
void gather_residuals(View<const float> descriptors, View<const float> reference, const Size* rows,
                      Buffer& out) {
  const simd::Kernels& kernels = simd::kernels();
  for (Size i = 0; i < descriptors.rows; ++i) {
    const float* match = rows[i] < 0 ? descriptors[i] : reference[rows[i]];
    kernels.subtract(descriptors[i], match, descriptors.columns, out[i]);
  }
}

// The upper triangular U with r' U r = r' W r, which takes half the multiplications.
Buffer folded(const float* metric, Size width) {
  Buffer upper(width, round_up(width, kPadding));
  for (Size i = 0; i < width; ++i) {
    for (Size j = i; j < width; ++j) {
      upper[i][j] = metric[i * width + j] + (i < j ? metric[j * width + i] : 0);
    }
  }
  return upper;
}

}  // namespace

void mahalanobis_distances(View<const float> descriptors, Matches matches,
                           View<const float> metrics, View<float> out, Workers& workers) {
  constexpr Size kRun = 6;  // one tile: the next one's matches are fetched while it is multiplied
  const simd::Kernels& kernels = simd::kernels();
  const Size width = descriptors.columns, padded = round_up(width, kPadding);
  std::vector<Buffer> uppers(metrics.rows);
  workers.for_each(metrics.rows, [&](Size c) { uppers[c] = folded(metrics[c], width); });

  workers.for_each_run(descriptors.rows, 64 * kRun, [&](Size begin, Size size) {
    Buffer residuals(kRun, padded), weighted(kRun, padded);
    for (Size c = 0; c < metrics.rows; ++c) {
      workers.checkpoint();
      for (Size first = begin; first < begin + size; first += kRun) {
        const Size count = std::min(kRun, begin + size - first);
        const Size* rows = matches.rows[c] + first;
        gather_residuals(descriptors.slice(first, count), matches.reference, rows, residuals);
        for (Size i = count; i < std::min(2 * kRun, begin + size - first); ++i) {
          if (rows[i] >= 0) matches.reference.prefetch(rows[i]);
        }
        for (Size column = 0; column < padded; column += kPadding) {
          kernels.multiply({{residuals[0], padded, 1},
                            uppers[c][0] + column,
                            padded,
                            weighted[0] + column,
                            padded,
                            count,
                            std::min(column + kPadding, width),
                            kPadding});
        }
        for (Size i = 0; i < count; ++i) {
          out[first + i][c] =
              rows[i] < 0 ? INFINITY : kernels.dot(residuals[i], weighted[i], padded);
        }
      }
    }
  });
}

void residual_scatters(Bags bags, Matches matches, View<float> out, Workers& workers) {
  constexpr Size kRun = 96;
  const simd::Kernels& kernels = simd::kernels();
  const Size width = bags.descriptors.columns, padded = round_up(width, kPadding);
  const Size classes = matches.rows.rows;

  workers.for_each(bags.count * classes, [&](Size task) {
    const Size image = task / classes, c = task % classes;
    const View<const float> bag = bags[image];
    Buffer residuals(kRun, padded), part(padded, padded), total(padded, padded);
    for (Size first = 0; first < bag.rows; first += kRun) {
      const Size count = std::min(kRun, bag.rows - first);
      const Size* rows = matches.rows[c] + bags.offsets[image] + first;
      gather_residuals(bag.slice(first, count), matches.reference, rows, residuals);
      for (Size column = 0; column < padded; column += kPadding) {  // down to the diagonal only
        kernels.multiply({{residuals[0], 1, padded},
                          residuals[0] + column,
                          padded,
                          part[0] + column,
                          padded,
                          column + kPadding,
                          count,
                          kPadding});
      }
      kernels.add_scaled(part[0], 1, padded * padded, total[0]);
    }
    float* packed = out[task];
    for (Size i = 0; i < width; ++i) packed = std::copy(total[i] + i, total[i] + width, packed);
  });
}

}  // namespace nearclass
