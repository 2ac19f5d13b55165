// The little that the native tests share. They run where Python cannot: under the sanitizers, and
// on emulated processors.
#pragma once

#include <cmath>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/view.hpp"

namespace nearclass::testing {

inline void expect(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

inline void expect_near(double found, double expected, double tolerance, const std::string& what) {
  expect(std::abs(found - expected) <= tolerance,
         what + ": " + std::to_string(found) + " instead of " + std::to_string(expected));
}

// Exactly as large as its shape, so that AddressSanitizer sees any overrun.
template <class T>
struct Table {
  Size rows, columns;
  std::vector<T> values = std::vector<T>(rows * columns);

  T* operator[](Size row) { return &values[row * columns]; }
  View<T> out() { return {values.data(), rows, columns}; }
  View<const T> in() const { return {values.data(), rows, columns}; }
};

// Gaussian points whose spread shrinks by `decay` from each column to the next.
template <class T = float>
Table<T> random_table(Size rows, Size columns, double decay = 1, double scale = 1,
                      double offset = 0) {
  static std::mt19937 engine(0);
  std::normal_distribution<double> normal;
  Table<T> table{rows, columns};
  for (Size i = 0; i < rows * columns; ++i) {
    table.values[i] =
        static_cast<T>(scale * (offset + normal(engine) * std::pow(decay, i % columns)));
  }
  return table;
}

void test_engines();
void test_pruning();
void test_coded_scan();
void test_self_scan();
void test_measuring_by_fours();
void test_selection();
void test_sketch_codes();
void test_codes();
void test_halves();
void test_failures_cross_threads();
void test_residuals();
void test_triplet_loss();
void test_project_psd();
void test_match_kernel();

}  // namespace nearclass::testing
