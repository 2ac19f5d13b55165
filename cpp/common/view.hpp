// Borrowed arrays.
#pragma once

#include <cstdint>
#include <cstring>
#include <variant>

namespace nearclass {

using Size = std::int64_t;

// A contiguous row-major matrix that someone else owns.
template <class T>
struct View {
  T* data = nullptr;
  Size rows = 0;
  Size columns = 0;

  T* operator[](Size row) const { return data + row * columns; }
  // Starts fetching a row that is about to be read. The processor follows on from its start.
  void prefetch(Size row) const {
    constexpr Size kLine = 64 / sizeof(T);
    for (Size i = 0; i < columns && i < 8 * kLine; i += kLine) __builtin_prefetch((*this)[row] + i);
  }

  View slice(Size first, Size count) const { return {(*this)[first], count, columns}; }
};

// A float16, which not every compiler has.
struct Half {
  std::uint16_t bits;

  operator float() const {
    const std::uint32_t magnitude = bits & 0x7fff;
    const std::uint32_t shifted = magnitude << 13 | (magnitude >= 0x7c00 ? 0x7f800000 : 0);
    float value;
    std::memcpy(&value, &shifted, sizeof value);
    return value * (bits >> 15 ? -0x1p112f : 0x1p112f);  // the gap between the exponents' biases
  }
};

// Points in the caller's own precision, so that search stays exact far from the origin.
using Points = std::variant<View<const float>, View<const double>, View<const Half>>;

inline Size count_of(const Points& points) {
  return std::visit([](auto view) { return view.rows; }, points);
}

inline Size width_of(const Points& points) {
  return std::visit([](auto view) { return view.columns; }, points);
}

// Images as bags of descriptors: image i owns the rows from offsets[i] up to offsets[i + 1].
struct Bags {
  View<const float> descriptors;
  const Size* offsets = nullptr;
  Size count = 0;

  View<const float> operator[](Size image) const {
    return descriptors.slice(offsets[image], offsets[image + 1] - offsets[image]);
  }
};

constexpr Size divide_up(Size value, Size divisor) { return (value + divisor - 1) / divisor; }
constexpr Size round_up(Size value, Size step) { return divide_up(value, step) * step; }

// Spreads a sample evenly over the rows.
constexpr Size sampled_row(Size index, Size samples, Size rows) { return index * rows / samples; }

}  // namespace nearclass
