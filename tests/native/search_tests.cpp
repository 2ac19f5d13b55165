#include <algorithm>

#include "search/index.hpp"
#include "testing.hpp"

namespace nearclass::testing {
namespace {

template <class Query, class Point>
void expect_exact(const Index& index, Table<Query>& queries, Table<Point>& reference, Size k) {
  std::vector<Size> groups(std::max(queries.rows, reference.rows));
  for (std::size_t i = 0; i < groups.size(); ++i) groups[i] = i % 5;
  Table<float> distances{queries.rows, k};
  Table<Size> rows{queries.rows, k};
  Workers workers(2);
  index.search({queries.in(), groups.data(), groups.data(), nullptr, distances.out(), rows.out()},
               workers);

  for (Size query = 0; query < queries.rows; ++query) {
    std::vector<double> truth(reference.rows);
    for (Size row = 0; row < reference.rows; ++row) {
      for (Size axis = 0; axis < reference.columns; ++axis) {
        const double difference = double{queries[query][axis]} - reference[row][axis];
        truth[row] += difference * difference;
      }
      if (groups[row] == groups[query]) truth[row] = INFINITY;
    }
    std::vector<double> sorted = truth;
    std::partial_sort(sorted.begin(), sorted.begin() + k, sorted.end());
    for (Size i = 0; i < k; ++i) {
      const Size row = rows[query][i];
      expect((row < 0) == std::isinf(sorted[i]), index.describe() + ": a missing neighbour");
      if (row >= 0) expect_near(truth[row], sorted[i], 2e-6 * sorted[i], index.describe());
    }
  }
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
        expect_exact(*build_direct_scan(reference.in()), queries, reference, k);
        expect_exact(*build_pruned_scan(reference.in(), {1000, k}, workers), queries, reference, k);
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
      expect(index->describe() != "scan", "the scan is not pruned");
      for (const Size k : {1, 10}) expect_exact(*index, queries, reference, k);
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
