#include <limits>
#include <optional>

#include "bindings/arrays.hpp"
#include "search/index.hpp"

namespace nearclass::bindings {
namespace {

using Groups = std::optional<Array<Size>>;

Points points_of(const py::array& array) {
  require(array.ndim() == 2 && array.shape(1) > 0, "points must be a matrix");
  if (py::isinstance<Array<float>>(array)) return view_of(Array<float>(array));
  if (py::isinstance<Array<double>>(array)) return view_of(Array<double>(array));
  require(array.dtype().equal(py::dtype("float16")) && (array.flags() & py::array::c_style),
          "points must be C-ordered float16, float32 or float64");
  return View<const Half>{static_cast<const Half*>(array.data()), array.shape(0), array.shape(1)};
}

Metric metric_of(const std::string& name) {
  if (name == "ip") return Metric::kInnerProduct;
  return name == "cosine" ? Metric::kCosine : Metric::kEuclidean;
}

Method method_of(const std::string& name) {
  if (name == "kdtree") return Method::kKdTree;
  return name == "scan" ? Method::kScan : Method::kAuto;
}

// Keeps alive the array that the index borrows.
class BoundIndex {
 public:
  // `queries` are the only ones to come, if that is known.
  BoundIndex(py::array reference, const std::string& metric, const std::string& method,
             const std::optional<py::array>& queries, Size k, int n_jobs)
      : reference_(std::move(reference)) {
    const Points points = points_of(reference_);
    require(count_of(points) > 0 && k > 0, "the reference and k must not be empty");
    Workload workload{std::numeric_limits<Size>::max(), k};
    if (queries) {
      const Points examples = points_of(*queries);
      require(width_of(examples) == width_of(points), "the widths differ");
      workload = {count_of(examples), k, examples};
    }
    index_ = run_released(n_jobs, [&](Workers& workers) {
      return build_index(points, metric_of(metric), method_of(method), workload, workers);
    });
  }

  template <class Cost>
  py::tuple search(const py::array& queries, Size k, const Groups& query_groups,
                   const Groups& reference_groups, const std::optional<Array<double>>& limits,
                   int n_jobs) const {
    const Points points = points_of(queries);
    const Size count = count_of(points);
    require(width_of(points) == reference_.shape(1) && k > 0, "wrong width or k");
    Array<Cost> costs({count, k});
    Array<Size> rows({count, k});
    Search search{points, nullptr, nullptr, nullptr, output_of(costs), output_of(rows)};
    if (query_groups && reference_groups) {
      require_shape(*query_groups, {count}, "one group per query");
      require_shape(*reference_groups, {reference_.shape(0)}, "one group per reference point");
      search.query_groups = query_groups->data();
      search.reference_groups = reference_groups->data();
    }
    if (limits) {
      require_shape(*limits, {count}, "one limit per query");
      search.limits = limits->data();
    }
    run_released(n_jobs, [&](Workers& workers) {
      require_searchable(points, "queries", workers);
      index_->search(search, workers);
    });
    return py::make_tuple(costs, rows);
  }

  std::string describe() const { return index_->describe(); }

 private:
  py::array reference_;
  std::unique_ptr<Index> index_;
};

void check_points(const py::array& array, const std::string& name, int n_jobs) {
  const Points points = points_of(array);
  run_released(n_jobs, [&](Workers& workers) { require_searchable(points, name, workers); });
}

}  // namespace

void bind_search(py::module_& module) {
  using namespace py::literals;
  module.def("check_points", check_points);
  py::class_<BoundIndex>(module, "Index")
      .def(py::init<py::array, const std::string&, const std::string&,
                    const std::optional<py::array>&, Size, int>(),
           "reference"_a, "metric"_a, "method"_a, "queries"_a, "k"_a, "n_jobs"_a)
      .def("search", &BoundIndex::search<float>)
      .def("search_in_doubles", &BoundIndex::search<double>)
      .def("describe", &BoundIndex::describe);
}

}  // namespace nearclass::bindings
