#include <algorithm>
#include <array>
#include <numeric>

#include "search/encoded.hpp"
#include "search/index.hpp"
#include "testing.hpp"

namespace nearclass::testing {
namespace {

template <class Query, class Point>
double true_cost(Metric metric, const Query* a, const Point* b, Size width) {
  double gaps = 0, ab = 0, aa = 0, bb = 0;
  for (Size axis = 0; axis < width; ++axis) {
    const double x = a[axis], y = b[axis];
    gaps += (x - y) * (x - y), ab += x * y, aa += x * x, bb += y * y;
  }
  if (metric == Metric::kEuclidean) return gaps;
  return metric == Metric::kInnerProduct ? -ab : -ab / std::sqrt(aa * bb);
}

template <class Query, class Point>
void expect_exact(const Index& index, Table<Query>& queries, Table<Point>& reference, Size k,
                  Metric metric = Metric::kEuclidean) {
  std::vector<Size> groups(std::max(queries.rows, reference.rows));
  for (std::size_t i = 0; i < groups.size(); ++i) groups[i] = i % 5;
  Table<float> costs{queries.rows, k};
  Table<Size> rows{queries.rows, k};
  Workers workers(2);
  index.search({queries.in(), groups.data(), groups.data(), nullptr, costs.out(), rows.out()},
               workers);

  for (Size query = 0; query < queries.rows; query += 1 + queries.rows / 60) {
    std::vector<double> truth(reference.rows, INFINITY);
    for (Size row = 0; row < reference.rows; ++row) {
      if (groups[row] == groups[query]) continue;
      truth[row] = true_cost(metric, queries[query], reference[row], reference.columns);
    }
    std::vector<double> sorted = truth;
    std::partial_sort(sorted.begin(), sorted.begin() + k, sorted.end());
    for (Size i = 0; i < k; ++i) {
      const Size row = rows[query][i];
      expect((row < 0) == std::isinf(sorted[i]), index.describe() + ": a missing neighbour");
      if (row < 0) continue;
      expect_near(truth[row], sorted[i], 2e-6 * std::abs(sorted[i]), index.describe());
    }
  }
}

// Points that make the largest sums, the largest single products, and neither.
Table<float> straining_table(Size rows, Size width) {
  auto table = random_table(rows, width);
  for (Size row = 0; row < rows; ++row) {
    for (Size axis = 0; axis < width; ++axis) {
      const float sign = row % 2 ? 1 : -1, noise = table[row][axis];
      const float kinds[] = {sign * (1 + 0.01f * noise), sign * (axis % 4 == 0) * (axis % 256 < 20),
                             noise * float(row + 1)};
      table[row][axis] = kinds[row % 3];
    }
  }
  return table;
}

}  // namespace

void test_engines() {
  Workers workers(2);
  for (const Size width : {1, 2, 3, 7, 16, 37}) {
    for (const Size count : {1, 63, 64, 65, 300}) {
      auto reference = random_table(count, width, 0.9, 1, 100);
      if (count == 64) std::fill(reference.values.begin(), reference.values.end(), 100);
      auto queries = random_table<double>(19, width, 0.9, 1, 100);
      for (const Size k : {Size{1}, std::min<Size>(count, 5), count}) {
        expect_exact(*build_kd_tree(reference.in(), workers), queries, reference, k);
        expect_exact(*build_direct_scan(reference.in(), Metric::kEuclidean), queries, reference, k);
        if (const auto pruned = build_pruned_scan(reference.in(), {1000, k}, workers)) {
          expect_exact(*pruned, queries, reference, k);
        }
      }
    }
  }
}

void test_pruning() {
  Workers workers(2);
  for (const Size width : {24, 64, 67}) {
    for (const double scale : {1.0, 1e-30, 1e20}) {
      auto reference = random_table(1001, width, 0.7, scale);
      auto queries = random_table(55, width, 0.7, scale);
      reference[500][0] = queries[7][1] = 3e38f;
      const auto index = build_pruned_scan(reference.in(), {1 << 30, 1}, workers);
      expect(index != nullptr, "the scan is not pruned");
      for (const Size k : {1, 10}) expect_exact(*index, queries, reference, k);
    }
  }
}

void test_coded_scan() {
  Workers workers(2);
  for (const Metric metric : {Metric::kEuclidean, Metric::kInnerProduct, Metric::kCosine}) {
    for (const auto& [count, rows, width] : {std::array<Size, 3>{7, 803, 300}, {131, 101, 41}}) {
      auto reference = random_table(rows, width, 0.99, 1, 3);
      auto queries = random_table(count, width, 0.99, 1, 3);
      reference[50][0] = queries[3][1] = 3e38f;
      for (const Workload workload : {Workload{count, 3, queries.in()}, Workload{1 << 30, 1}}) {
        const auto index = build_coded_scan(reference.in(), metric, workload, workers);
        expect_exact(*index, queries, reference, 3, metric);
      }
    }
  }
}

// Each code's range must hold the true distance, and be about as narrow as its bits allow.
void test_codes() {
  const simd::Kernels& kernels = simd::kernels();
  for (const Size width : {1, 64, 256, 300}) {
    auto points = straining_table(kernels.panel + 1, width);
    Table<float> origin{1, width};
    const Coder coder(origin.in(), Metric::kEuclidean);
    for (const simd::Code* code : {&kernels.coarse, &kernels.fine}) {
      CodedRows coded(coder, *code, points.rows);
      std::vector<float> scratch(coder.padded_width()), zeros(kernels.panel);
      BufferOf<simd::Word> query(1, coded.words.columns()), panel(query.columns(), kernels.panel);
      std::vector<Rounding> roundings;
      for (Size i = 0; i < points.rows; ++i) coded.set(i, coder, points.in(), i, scratch.data());
      for (Size i = 0; i < kernels.panel; ++i) {
        roundings.push_back(coder.encode(*code, points.in(), i, true, scratch.data(), query[0]));
        for (Size w = 0; w < panel.rows(); ++w) panel[w][i] = query[0][w];
      }
      Table<float> products{points.rows, kernels.panel};
      std::vector<std::uint64_t> masks(points.rows);
      code->scan_panel({coded.words[0], &coded.biases[0], &coded.errors[0], &coded.lengths[0],
                        points.rows, panel[0], &zeros[0], &zeros[0], &zeros[0], kernels.panel,
                        coder.padded_width(), products[0], masks.data()});
      for (Size row = 0; row < points.rows; ++row) {
        const Rounding point{coded.lengths[row], coded.errors[row]};
        expect(point.error <= (code == &kernels.fine ? 1e-3 : 0.04) * point.length, "a loose code");
        for (Size i = 0; i < kernels.panel; ++i) {
          const Range range = coder.range(products[row][i], roundings[i], point);
          const double truth =
              std::sqrt(true_cost(Metric::kEuclidean, points[i], points[row], width));
          expect(range.low <= truth && truth <= range.high, "a distance outside its range");
        }
      }
    }
  }
}

void test_halves() {
  std::vector<std::uint16_t> bits(0x10000 - 3);
  std::iota(bits.begin(), bits.end(), 0);
  std::vector<float> widened(bits.size());
  simd::kernels().widen_halves(bits.data(), bits.size(), widened.data());
  for (const std::uint16_t half : bits) {
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                       : std::ldexp(fraction, -24);
    for (const float found : {widened[half], float(Half{half})}) {
      expect(std::isnan(size) ? std::isnan(found) : found == (half >> 15 ? -size : size),
             "float16");
    }
  }
}

void test_failures_cross_threads() {
  Workers workers(2);
  try {
    workers.for_each(100, [](Size task) {
      if (task % 7 == 6) throw std::bad_alloc();
    });
  } catch (const std::bad_alloc&) {
    return;
  }
  expect(false, "the exception was lost");
}

}  // namespace nearclass::testing
