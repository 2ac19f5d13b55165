#include <Eigen/Core>
#include <nanoflann.hpp>
#include <string>

#include "bindings/arrays.hpp"
#include "common/threads.hpp"
#include "simd/dispatch.hpp"

namespace nearclass::bindings {
namespace {

std::string version(int major, int minor, int patch) {
  return std::to_string(major) + "." + std::to_string(minor) + "." + std::to_string(patch);
}

py::dict config() {
  py::list supported;
  for (const simd::Kernels* table : simd::supported_kernels()) supported.append(table->name);
  py::dict config;
  config["simd"] = simd::kernels().name;
  config["simd_supported"] = supported;
#ifdef _OPENMP
  config["openmp"] = true;
#else
  config["openmp"] = false;
#endif
  config["threads"] = thread_count(0);
  config["compiler"] = __VERSION__;
  config["eigen"] = version(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  config["nanoflann"] =
      version(NANOFLANN_VERSION >> 8, NANOFLANN_VERSION >> 4 & 15, NANOFLANN_VERSION & 15);
  return config;
}

}  // namespace
}  // namespace nearclass::bindings

PYBIND11_MODULE(_core, module) {
  module.doc() = "The C++ core of nearclass. Private: see _core.pyi.";
  module.def("config", nearclass::bindings::config);
  nearclass::bindings::bind_search(module);
  nearclass::bindings::bind_metric(module);
}
