#include <algorithm>

#include "metric/match.hpp"
#include "metric/psd.hpp"
#include "metric/residuals.hpp"
#include "metric/triplets.hpp"
#include "testing.hpp"

namespace nearclass::testing {
namespace {

constexpr Size kWidths[] = {1, 5, 16, 35};
constexpr Size kOffsets[] = {0, 1, 8, 111};

double trace_of_product(const float* matrix, const float* packed, Size width) {
  double total = 0;
  for (Size i = 0; i < width; ++i) {
    for (Size j = i; j < width; ++j) {
      total += *packed++ * (matrix[i * width + j] + (i < j ? matrix[j * width + i] : 0));
    }
  }
  return total;
}

}  // namespace

void test_residuals() {
  Workers workers(2);
  for (const Size width : kWidths) {
    auto points = random_table(111, width), reference = random_table(9, width);
    auto metrics = random_table(2, width * width);
    Table<Size> rows{2, 111};
    for (Size i = 0; i < 2 * 111; ++i) rows.values[i] = i % 9;
    Table<float> distances{111, 2}, scatters{3 * 2, packed_size(width)};
    const Matches matches{reference.in(), rows.in()};
    mahalanobis_distances(points.in(), matches, metrics.in(), distances.out(), workers);
    residual_scatters({points.in(), kOffsets, 3}, matches, scatters.out(), workers);

    for (Size task = 0; task < 3 * 2; ++task) {
      const Size image = task / 2, c = task % 2;
      double total = 0;
      for (Size i = kOffsets[image]; i < kOffsets[image + 1]; ++i) {
        const auto residual = [&](Size a) { return points[i][a] - reference[rows[c][i]][a]; };
        double expected = 0;
        for (Size e = 0; e < width * width; ++e) {
          expected += metrics[c][e] * residual(e / width) * residual(e % width);
        }
        expect_near(distances[i][c], expected, 1e-3, "a Mahalanobis distance");
        total += expected;
      }
      expect_near(trace_of_product(metrics[c], scatters[task], width), total, 2e-2, "a scatter");
    }
  }
}

void test_triplet_loss() {
  Workers workers(2);
  const Size labels[] = {0, 1, 2, 0, 1};
  const std::vector<double> pulls(5, 0.25), pushes(5, 0.75);
  for (const Size width : kWidths) {
    auto scatters = random_table(5 * 3, packed_size(width)),
         metrics = random_table(3, width * width);
    Table<float> distances{5, 3}, gradient{3, width * width};
    const TripletLoss loss =
        triplet_loss({scatters.in(), labels, pulls.data(), pushes.data(), width}, metrics.in(),
                     distances.out(), gradient.out(), workers);
    double expected = 0;
    for (Size i = 0; i < 5; ++i) {
      const auto to = [&](Size c) {
        return trace_of_product(metrics[c], scatters[i * 3 + c], width);
      };
      expected += 0.25 * to(labels[i]);
      for (Size c = 0; c < 3; ++c) {
        if (c != labels[i]) expected += 0.75 * std::max(0.0, 1 + to(labels[i]) - to(c));
      }
    }
    expect_near(loss.value, expected, 1e-2, "the loss");
    // While the same triplets are active, the loss is linear in the metrics.
    double linear = 0.75 * loss.active;
    for (Size e = 0; e < 3 * width * width; ++e) linear += gradient.values[e] * metrics.values[e];
    expect_near(linear, expected, 1e-2, "the gradient");
  }
}

void test_project_psd() {
  Workers workers(2);
  Table<float> matrices{3, 4, {1, 2, 2, 1, 2, 1, 1, 2, -1, 0, 0, -1}};
  project_psd(matrices.out(), 2, workers);
  const float expected[] = {1.5, 1.5, 1.5, 1.5, 2, 1, 1, 2, 0, 0, 0, 0};
  for (Size e = 0; e < 12; ++e) expect_near(matrices.values[e], expected[e], 1e-5, "an entry");
}

void test_match_kernel() {
  Workers workers(2);
  for (const Size width : kWidths) {
    auto points = random_table(111, width, 1, 1 / std::sqrt(width));
    const Bags bags{points.in(), kOffsets, 3};
    Table<double> kernel{3, 3};
    match_kernel(bags, bags, 6, kernel.out(), workers);
    for (Size e = 0; e < 9; ++e) {
      const View<const float> a = bags[e / 3], b = bags[e % 3];
      double total = 0;
      for (Size pair = 0; pair < a.rows * b.rows; ++pair) {
        double product = 0;
        for (Size k = 0; k < width; ++k) product += a[pair / b.rows][k] * b[pair % b.rows][k];
        total += std::pow(product, 6) / (a.rows * b.rows);
      }
      expect_near(kernel.values[e], total, 1e-4 * total, "an entry");
    }
  }
}

}  // namespace nearclass::testing
