#include "metric/psd.hpp"

#include <Eigen/Dense>
#include <stdexcept>

namespace nearclass {

void project_psd(View<float> matrices, Size width, Workers& workers) {
  workers.for_each(matrices.rows, [&](Size index) {
    Eigen::Map<Eigen::MatrixXf> matrix(matrices[index], width, width);
    matrix = (matrix / 2 + matrix.transpose() / 2).eval();
    // A Cholesky factor, at a fraction of the cost, often proves that there is nothing to clip.
    if (Eigen::LLT<Eigen::MatrixXf>(matrix).info() == Eigen::Success) return;

    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> solver(matrix);
    if (solver.info() != Eigen::Success) throw std::runtime_error("eigenvalues did not converge");
    const Size kept = (solver.eigenvalues().array() > 0).count();
    const Eigen::MatrixXf factor = solver.eigenvectors().rightCols(kept) *
                                   solver.eigenvalues().tail(kept).cwiseSqrt().asDiagonal();
    matrix.setZero();
    if (kept > 0) matrix.selfadjointView<Eigen::Lower>().rankUpdate(factor);
    matrix.triangularView<Eigen::StrictlyUpper>() = matrix.transpose();
  });
}

}  // namespace nearclass
