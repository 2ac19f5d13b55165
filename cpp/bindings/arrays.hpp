// NumPy arrays as views, and the terms on which the core runs.
//
// The Python layer gives users their messages. The checks here keep memory safe without it.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "common/view.hpp"
#include "common/workers.hpp"

namespace nearclass::bindings {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

template <class T>
void require_shape(const Array<T>& array, std::initializer_list<Size> shape, const char* message) {
  require(std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim()),
          message);
}

// The first `row_axes` axes are the rows, and the others the columns.
template <class T>
View<const T> view_of(const Array<T>& array, int row_axes = 1) {
  require(array.ndim() > row_axes, "an array has too few dimensions");
  View<const T> view{array.data(), 1, 1};
  for (int axis = 0; axis < array.ndim(); ++axis) {
    (axis < row_axes ? view.rows : view.columns) *= array.shape(axis);
  }
  return view;
}

template <class T>
View<T> output_of(Array<T>& array, int row_axes = 1) {
  const View<const T> view = view_of(array, row_axes);
  return {array.mutable_data(), view.rows, view.columns};
}

// Runs work(workers) without the GIL, taking it back now and then to hear Ctrl-C.
template <class Work>
auto run_released(int n_jobs, Work work) {
  Workers workers(n_jobs, [] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  const py::gil_scoped_release released;
  return work(workers);
}

void bind_search(py::module_& module);
void bind_metric(py::module_& module);

}  // namespace nearclass::bindings
