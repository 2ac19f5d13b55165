// The parts of the scans, each against a plainer way to the same result.
#include <algorithm>
#include <array>
#include <numeric>

#include "search/measure.hpp"
#include "search/self_scan.hpp"
#include "testing.hpp"

namespace nearclass::testing {
namespace {

void expect_self_scan_as_direct(Table<float>& points, Metric metric, const simd::Code& code, Size k,
                                int threads) {
  std::vector<Size> groups(points.rows), exclude(points.rows);
  for (Size row = 0; row < points.rows; ++row) groups[row] = row % 7, exclude[row] = row % 9;
  Table<double> costs{points.rows, k}, true_costs = costs;
  Table<Size> rows{points.rows, k}, true_rows = rows;
  Workers workers(threads);
  Search search{points.in(), exclude.data(),   groups.data(),
                nullptr,     true_costs.out(), true_rows.out()};
  build_direct_scan(points.in(), metric)->search(search, workers);

  const Coder coder(points.in(), metric, true);
  CodedRows coded(coder, code, points.rows);
  std::vector<float> scratch(coder.padded_width());
  for (Size row = 0; row < points.rows; ++row) coded.set(row, coder, points.in(), row, &scratch[0]);
  search.costs = costs.out(), search.rows = rows.out();
  scan_itself({search, points.in(), coder, code, 0, workers}, coded);
  expect(rows.values == true_rows.values && costs.values == true_costs.values, "another result");
}

}  // namespace

void test_self_scan() {
  int threads = 0;
  for (const Metric metric : {Metric::kEuclidean, Metric::kInnerProduct, Metric::kCosine}) {
    for (const auto& [rows, width, k] :
         {std::array<Size, 3>{1, 5, 1}, {65, 260, 64}, {131, 64, 3}, {300, 7, 1}, {270, 3, 270}}) {
      auto points = random_table(rows, width, 0.99, 1, 3);
      for (Size row = 3; row < rows; row += 3) std::copy_n(points[0], width, points[row]);
      std::fill_n(points[rows / 4], width, 0.0f);
      points[rows / 2][0] = 3e38f;
      for (const simd::Code* code : {&simd::kernels().coarse, &simd::kernels().fine}) {
        expect_self_scan_as_direct(points, metric, *code, k, 1 + threads++ % 5);
      }
    }
  }
}

void test_measuring_by_fours() {
  for (const Size width : {63, 64, 192}) {
    for (const double scale : {1.0, 1e-20, 1e20}) {
      const auto points = random_table(9, width, 1, scale);
      const Measure measure(Metric::kEuclidean, points.in(), points.in());
      std::vector<Pair> pairs;
      for (Size i = 0; i < 81; ++i) pairs.push_back({i % 9, i / 9, 0});
      measure.fill(pairs.data(), pairs.size());
      for (const Pair& pair : pairs) expect(pair.cost == measure(pair.query, pair.row), "a cost");
    }
  }
}

void test_selection() {
  const simd::Kernels& kernels = simd::kernels();
  for (const Size count : {1, 15, 16, 100}) {
    std::vector<float> values = random_table(1, round_up(count, simd::kPadding)).values;
    values[count / 3] = INFINITY, values[count / 2] = values[count - 1];
    std::vector<float> sorted(values.begin(), values.begin() + count);
    std::sort(sorted.begin(), sorted.end());
    std::vector<std::int32_t> lower(values.size());
    kernels.count_lower(values.data(), count, lower.data());
    for (Size i = 0; i < count; ++i) {
      const auto first = std::lower_bound(sorted.begin(), sorted.end(), values[i]);
      expect(lower[i] == first - sorted.begin(), "a rank");
      const float bound = kernels.bound_of_lowest(values.data(), count, i + 1);
      expect(bound >= sorted[i] && (i + 5 >= count || bound < sorted[i + 5]), "a bound");
    }
    expect(std::isinf(kernels.bound_of_lowest(values.data(), count, count + 1)), "too few values");
  }
}

// Equal coordinates make the largest sums, and a lone one the largest product.
void test_sketch_codes() {
  constexpr Size kBlock = simd::kBlock, kQueries = 13;
  for (const simd::Code* code : {&simd::kernels().coarse, &simd::kernels().fine}) {
    for (const Size width : {4, 20, 128}) {
      auto points = random_table(kBlock, width, 0.9);
      std::fill_n(points[0], width, 1.0f), std::fill_n(points[1], width, -1.0f);
      for (Size axis = 0; axis < width; ++axis) points[2][axis] = axis % 4 < 2;
      points[3][0] = 1e4f;
      auto queries = points;
      const Size words = width / code->per_word;
      Table<simd::Word> block{words, kBlock}, query_words{kBlock, words};
      std::vector<simd::BlockQuery> headers;
      std::vector<float> steps, biases(kBlock);
      for (Size i = 0; i < kBlock; ++i) {
        steps.push_back(code->encode_sketch(points[i], width, false, query_words[i]).step);
        for (Size w = 0; w < words; ++w) block[w][i] = query_words[i][w];
        const float floor = i % 2 ? INFINITY : 0;
        headers.push_back({code->encode_sketch(queries[i], width, true, query_words[i]), 0, floor});
      }
      std::array<int, kQueries> chosen;
      std::iota(chosen.begin(), chosen.end(), 0);
      Table<float> scores{kQueries, kBlock};
      const auto marks = code->scan_block({block[0], &steps[0], &biases[0], words, query_words[0],
                                           &headers[0], &chosen[0], kQueries, scores[0]});
      expect(marks == 0x1555, "the marks");
      const auto dot = [&](const float* a, const float* b) {
        return std::inner_product(a, a + width, b, 0.0);
      };
      for (Size i = 0; i < kQueries * kBlock; ++i) {
        const float *const a = queries[i / kBlock], *const b = points[i % kBlock];
        expect_near(scores.values[i], dot(a, b), 1e-5 * std::sqrt(dot(a, a) * dot(b, b)),
                    "a score");
      }
    }
  }
}

}  // namespace nearclass::testing
