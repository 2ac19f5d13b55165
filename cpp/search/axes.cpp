#include "search/axes.hpp"

#include <Eigen/Dense>
#include <algorithm>
#include <cmath>
#include <vector>

namespace nearclass {
namespace {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr Size kWidths[] = {8, 12, 16, 20, 24, 32, 40, 48, 64, 96, kWidestSketch};

// How many axes to look for: a sketch of more than half a point saves too little.
Size most_axes(Size width) { return std::min(kWidestSketch, round_up(width / 2, simd::kPadding)); }

// left * right, whose columns are padded. Eigen's own product would run without AVX.
Matrix product(simd::Strided left, Size rows, const Matrix& right, Workers& workers) {
  Matrix result(rows, right.cols());
  workers.for_each_run(rows, 24, [&](Size first, Size count) {
    simd::kernels().multiply({{left.data + first * left.row_step, left.row_step, left.column_step},
                              right.data(),
                              right.cols(),
                              &result(first, 0),
                              right.cols(),
                              count,
                              right.rows(),
                              right.cols()});
  });
  return result;
}

Matrix orthonormal(const Matrix& columns) {
  const Eigen::HouseholderQR<Eigen::MatrixXf> qr(columns);
  return qr.householderQ() * Eigen::MatrixXf::Identity(columns.rows(), columns.cols());
}

// One per column, by subspace iteration, whose cost is linear in the width. Rough axes only prune
// less, but they must be orthonormal.
Matrix principal_axes(const Buffer& sample, Size count, Workers& workers) {
  const Size rows = sample.rows(), width = sample.columns();
  const simd::Strided points{sample[0], width, 1}, points_transposed{sample[0], 1, width};
  Matrix axes(width, count);
  for (Size i = 0; i < count; ++i) {
    axes.col(i) = Eigen::Map<const Eigen::VectorXf>(sample[i * rows / count], width);
  }
  Matrix coordinates = product(points, rows, axes, workers);
  coordinates /= std::max(coordinates.cwiseAbs().maxCoeff(), 1e-30f);
  axes = product(points_transposed, width, coordinates, workers);
  axes = orthonormal(axes / std::max(axes.cwiseAbs().maxCoeff(), 1e-30f));
  coordinates = product(points, rows, axes, workers);
  const Matrix covariance = product({coordinates.data(), 1, count}, count, coordinates, workers);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> solver(covariance);
  if (solver.info() != Eigen::Success) return axes;
  return product({axes.data(), count, 1}, width, solver.eigenvectors().rowwise().reverse(),
                 workers);
}

// A set of points along the axes, as sketches of growing width see them.
struct Projected {
  Eigen::MatrixXf coordinates;
  Eigen::ArrayXf squared_rest;

  Projected(const Buffer& points, const Matrix& axes, Workers& workers)
      : coordinates(product({points[0], points.columns(), 1}, points.rows(), axes, workers)),
        squared_rest(Eigen::Map<const Matrix>(points[0], points.rows(), points.columns())
                         .rowwise()
                         .squaredNorm()) {}

  Eigen::ArrayXf take_axis(Size axis) {
    squared_rest -= coordinates.col(axis).array().square();
    return coordinates.col(axis);
  }
  Eigen::ArrayXf rest() const { return squared_rest.max(0.0f).sqrt(); }
};

// Queries to try pruning on, and each one's squared distance to its nearest sample point.
struct Trial {
  Buffer probes;
  Eigen::ArrayXf reaches = Eigen::ArrayXf::Constant(kProbes, INFINITY);
};

// Without real queries, sample points stand in. Their nearest point may not be in the rows beside
// them, which tend to come from the same image.
Trial prepare_trial(const Buffer& sample, const Buffer& queries, Workers& workers) {
  const Size rows = sample.rows(), width = sample.columns();
  const bool stand_in = queries.rows() == 0;
  Trial trial{stand_in ? Buffer(kProbes, width) : queries};
  workers.for_each(kProbes, [&](Size p) {
    const Size own_row = (2 * p + 1) * rows / (2 * kProbes);
    if (stand_in) std::copy_n(sample[own_row], width, trial.probes[p]);
    float nearest = INFINITY;
    for (Size i = 0; i < rows; ++i) {
      if (stand_in && std::abs(i - own_row) <= rows / 20) continue;
      nearest =
          std::min(nearest, simd::kernels().squared_distance(sample[i], trial.probes[p], width));
    }
    trial.reaches[p] = nearest;
  });
  return trial;
}

struct Option {
  Size width;
  const simd::Code* code;
  double survivors;  // the sample points that the mean probe's sketch fails to rule out
};

std::vector<Option> try_options(const Buffer& sample, const Trial& trial, const Matrix& axes,
                                Workers& workers) {
  Projected points(sample, axes, workers), probes(trial.probes, axes, workers);
  Eigen::ArrayXXf partial = Eigen::ArrayXXf::Zero(sample.rows(), kProbes);
  const Eigen::ArrayXf lengths = probes.rest();
  std::vector<Option> options;
  Size used = 0;
  for (const Size width : kWidths) {
    if (width > axes.cols()) break;
    for (; used < width - 1; ++used) {
      const Eigen::ArrayXf along = points.take_axis(used), probes_along = probes.take_axis(used);
      for (Size p = 0; p < kProbes; ++p) partial.col(p) += (along - probes_along[p]).square();
    }
    const Eigen::ArrayXf last = points.rest(), probes_last = probes.rest();
    for (const simd::Code* code : {&simd::kernels().fine, &simd::kernels().coarse}) {
      // About what rounding moves two sketches by, as a share of their length.
      const float blur = std::sqrt(width / 6.0f) / code->most_steps;
      const Eigen::ArrayXf reaches = (trial.reaches.sqrt() + blur * lengths).square();
      double total = 0;
      for (Size p = 0; p < kProbes; ++p) {
        total += (partial.col(p) + (last - probes_last[p]).square() <= reaches[p]).count();
      }
      options.push_back({width, code, total / kProbes});
    }
  }
  return options;
}

}  // namespace

bool axes_may_pay(Size reference_rows, Size width, Workload workload) {
  if (width < kNarrowestSketched || width > 4096 || reference_rows < 256) return false;
  const double scan_cost = double(workload.queries) * reference_rows;
  return scan_cost > (120.0 * kAxisSample + 12.0 * reference_rows) * most_axes(width);
}

Pruning choose_pruning(const Buffer& sample, const Buffer& probes, Size reference_rows,
                       Workload workload, Workers& workers) {
  const Size width = sample.columns();
  const Matrix axes = principal_axes(sample, most_axes(width), workers);
  const std::vector<Option> options =
      try_options(sample, prepare_trial(sample, probes, workers), axes, workers);

  // Costs per query, in multiply-adds of the fine code.
  const double growth = double(reference_rows) / sample.rows() / workload.k;
  // Boxes skip most blocks where even the shortest sketch prunes well.
  const double scanned =
      reference_rows * std::min(1.0, 0.1 + 3 * options[0].survivors / sample.rows());
  const double sketching = (30'000 + 400.0 * width) / workload.queries;  // and sorting, of a point
  double best_cost = reference_rows * (coded_cost(width) - sketching);
  Option best{1, nullptr, 0};
  for (const Option& option : options) {
    // More points bring a nearer neighbour, so survivors multiply more slowly than points do;
    // unless most survive, and the bound is of no use at all.
    const double exponent = std::log(option.survivors + 1) / std::log(sample.rows());
    const double expected = workload.k * option.survivors * std::pow(growth, exponent);
    const double share = double(simd::kernels().fine.per_word) / option.code->per_word;
    const double cost = (scanned * share + width) * option.width + expected * exact_cost(width);
    if (cost < best_cost) best_cost = cost, best = option;
  }

  Buffer chosen(best.width - 1, width);
  Eigen::Map<Matrix>(chosen[0], chosen.rows(), width) = axes.leftCols(chosen.rows()).transpose();
  return {chosen, best.code};
}

}  // namespace nearclass
