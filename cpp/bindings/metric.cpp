#include <algorithm>

#include "bindings/arrays.hpp"
#include "metric/match.hpp"
#include "metric/psd.hpp"
#include "metric/residuals.hpp"
#include "metric/triplets.hpp"

namespace nearclass::bindings {
namespace {

void require_range(const Array<Size>& values, Size low, Size end, const char* message) {
  const auto in_range = [&](Size value) { return low <= value && value < end; };
  require(std::all_of(values.data(), values.data() + values.size(), in_range), message);
}

Bags bags_of(const Array<float>& descriptors, const Array<Size>& offsets) {
  const View<const float> rows = view_of(descriptors);
  require(offsets.size() > 0 && std::is_sorted(offsets.data(), offsets.data() + offsets.size()),
          "offsets must rise");
  require_range(offsets, 0, rows.rows + 1, "offsets must lie within the descriptors");
  return {rows, offsets.data(), offsets.size() - 1};
}

Matches matches_of(View<const float> descriptors, const Array<float>& reference,
                   const Array<Size>& rows) {
  const Matches matches{view_of(reference), view_of(rows)};
  require(matches.reference.columns == descriptors.columns, "the widths differ");
  require(matches.rows.columns == descriptors.rows, "one row per class and descriptor");
  require_range(rows, -1, matches.reference.rows, "rows must be -1 or rows of the reference");
  return matches;
}

Size width_of_metrics(const Array<float>& metrics) {
  require(metrics.ndim() == 3 && metrics.shape(1) == metrics.shape(2), "metrics must be square");
  return metrics.shape(1);
}

Array<float> bound_mahalanobis(const Array<float>& descriptors, const Array<float>& reference,
                               const Array<Size>& rows, const Array<float>& metrics, int n_jobs) {
  const View<const float> points = view_of(descriptors), matrices = view_of(metrics);
  const Matches matches = matches_of(points, reference, rows);
  require_shape(metrics, {matches.rows.rows, points.columns, points.columns}, "one metric a class");
  Array<float> distances({points.rows, matrices.rows});
  const View<float> out = output_of(distances);
  run_released(n_jobs,
               [&](Workers& w) { mahalanobis_distances(points, matches, matrices, out, w); });
  return distances;
}

Array<float> bound_scatters(const Array<float>& descriptors, const Array<Size>& offsets,
                            const Array<float>& reference, const Array<Size>& rows, int n_jobs) {
  const Bags bags = bags_of(descriptors, offsets);
  const Matches matches = matches_of(bags.descriptors, reference, rows);
  Array<float> scatters({bags.count, matches.rows.rows, packed_size(bags.descriptors.columns)});
  const View<float> out = output_of(scatters, 2);
  run_released(n_jobs, [&](Workers& workers) { residual_scatters(bags, matches, out, workers); });
  return scatters;
}

py::tuple bound_triplet_loss(const Array<float>& scatters, const Array<Size>& labels,
                             const Array<double>& pulls, const Array<double>& pushes,
                             const Array<float>& metrics, int n_jobs) {
  const Size width = width_of_metrics(metrics), classes = metrics.shape(0), images = labels.size();
  require_shape(scatters, {images, classes, packed_size(width)}, "one scatter per image and class");
  require(pulls.size() == images && pushes.size() == images, "one weight per image");
  require_range(labels, 0, classes, "labels must be class numbers");
  const TripletProblem problem{view_of(scatters, 2), labels.data(), pulls.data(), pushes.data(),
                               width};
  Array<float> distances({images, classes}), gradient({classes, width, width});
  const View<const float> matrices = view_of(metrics);
  const View<float> distances_out = output_of(distances), gradient_out = output_of(gradient);
  const TripletLoss loss = run_released(n_jobs, [&](Workers& workers) {
    return triplet_loss(problem, matrices, distances_out, gradient_out, workers);
  });
  return py::make_tuple(loss.value, gradient, loss.active, distances);
}

Array<float> bound_project_psd(const Array<float>& metrics, int n_jobs) {
  const Size width = width_of_metrics(metrics);
  Array<float> projected({Size{metrics.shape(0)}, width, width}, metrics.data());
  const View<float> out = output_of(projected);
  run_released(n_jobs, [&](Workers& workers) { project_psd(out, width, workers); });
  return projected;
}

Array<double> bound_match_kernel(const Array<float>& left, const Array<Size>& left_offsets,
                                 const Array<float>& right, const Array<Size>& right_offsets,
                                 int power, int n_jobs) {
  const Bags rows = bags_of(left, left_offsets), columns = bags_of(right, right_offsets);
  require(rows.descriptors.columns == columns.descriptors.columns, "the widths differ");
  require(power > 0, "power must be positive");
  Array<double> kernel({rows.count, columns.count});
  const View<double> out = output_of(kernel);
  run_released(n_jobs, [&](Workers& workers) { match_kernel(rows, columns, power, out, workers); });
  return kernel;
}

}  // namespace

void bind_metric(py::module_& module) {
  using namespace py::literals;
  module.def("mahalanobis_distances", bound_mahalanobis, "descriptors"_a, "reference"_a, "rows"_a,
             "metrics"_a, "n_jobs"_a);
  module.def("residual_scatters", bound_scatters, "descriptors"_a, "offsets"_a, "reference"_a,
             "rows"_a, "n_jobs"_a);
  module.def("triplet_loss", bound_triplet_loss, "scatters"_a, "labels"_a, "pulls"_a, "pushes"_a,
             "metrics"_a, "n_jobs"_a);
  module.def("project_psd", bound_project_psd, "metrics"_a, "n_jobs"_a);
  module.def("match_kernel", bound_match_kernel, "left"_a, "left_offsets"_a, "right"_a,
             "right_offsets"_a, "power"_a, "n_jobs"_a);
}

}  // namespace nearclass::bindings
