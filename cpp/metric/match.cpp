#include "metric/match.hpp"

#include <algorithm>
#include <vector>

#include "common/buffer.hpp"
#include "simd/kernels.hpp"

namespace nearclass {

void match_kernel(Bags left, Bags right, int power, View<double> out, Workers& workers) {
  constexpr Size kRows = 48, kColumns = 80;  // products that stay in the first-level cache
  const simd::Kernels& kernels = simd::kernels();
  const Size width = left.descriptors.columns;
  const bool symmetric = left.descriptors.data == right.descriptors.data &&
                         left.offsets == right.offsets && left.count == right.count;

  workers.for_each(right.count, [&](Size j) {
    std::vector<Buffer> panels;
    for (Size first = 0; first < right[j].rows; first += kColumns) {
      const Size count = std::min(kColumns, right[j].rows - first);
      panels.push_back(transposed(right[j].slice(first, count), simd::kPadding));
    }
    Buffer products(kRows, kColumns);
    for (Size i = symmetric ? j : 0; i < left.count; ++i) {
      double total = 0;
      for (const Buffer& panel : panels) {
        workers.checkpoint();
        for (Size first = 0; first < left[i].rows; first += kRows) {
          const Size count = std::min(kRows, left[i].rows - first), columns = panel.columns();
          kernels.multiply({{left[i][first], width, 1},
                            panel[0],
                            columns,
                            products[0],
                            columns,
                            count,
                            width,
                            columns});
          total += kernels.power_sum(products[0], count * columns, power);
        }
      }
      out[i][j] = total / (double(left[i].rows) * right[j].rows);
      if (symmetric) out[j][i] = out[i][j];
    }
  });
}

}  // namespace nearclass
