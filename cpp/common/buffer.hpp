// Owned arrays for the kernels.
#pragma once

#include <new>
#include <vector>

#include "common/view.hpp"

namespace nearclass {

// Starts on a cache line, so that no vector load straddles two.
template <class T>
struct CacheAligned {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  CacheAligned() = default;
  template <class U>
  CacheAligned(const CacheAligned<U>&) {}

  T* allocate(std::size_t count) { return static_cast<T*>(operator new(count * sizeof(T), kLine)); }
  void deallocate(T* data, std::size_t) { operator delete(data, kLine); }
  template <class U, class... Value>
  void construct(U* place, Value... value) {  // without a value, it is left unfilled
    new (place) U;
    ((*place = value), ...);
  }
  bool operator==(const CacheAligned&) const { return true; }
  bool operator!=(const CacheAligned&) const { return false; }
};

constexpr struct Unfilled {
} kUnfilled;

// A row-major matrix. It starts as zeros, unless threads are about to fill it.
template <class T>
class BufferOf {
 public:
  BufferOf() = default;
  BufferOf(Size rows, Size columns) : values_(rows * columns, 0), rows_(rows), columns_(columns) {}
  BufferOf(Size rows, Size columns, Unfilled)
      : values_(rows * columns), rows_(rows), columns_(columns) {}

  Size rows() const { return rows_; }
  Size columns() const { return columns_; }
  T* operator[](Size row) { return values_.data() + row * columns_; }
  const T* operator[](Size row) const { return values_.data() + row * columns_; }
  View<T> view() { return {values_.data(), rows_, columns_}; }
  operator View<const T>() const { return {values_.data(), rows_, columns_}; }

 private:
  std::vector<T, CacheAligned<T>> values_;
  Size rows_ = 0;
  Size columns_ = 0;
};

using Buffer = BufferOf<float>;

// The transpose, with zero columns added up to a multiple of `step`.
inline Buffer transposed(View<const float> matrix, Size step) {
  Buffer result(matrix.columns, round_up(matrix.rows, step));
  for (Size row = 0; row < matrix.rows; ++row) {
    for (Size column = 0; column < matrix.columns; ++column) {
      result[column][row] = matrix[row][column];
    }
  }
  return result;
}

}  // namespace nearclass
