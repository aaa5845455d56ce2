// The types of samples. An `Image` of any type counts a pixel's bytes as its channels, so that code
// which only moves pixels need not know the type.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "bytes.hpp"

namespace recordsmith {

// `KERNEL_TYPES` in Python has the same order.
enum class Type { kUint8, kUint16, kInt16, kFloat32, kInt32, kFloat64 };

// Calls `work` with a zero of the type.
template <class Work>
auto with_type(Type type, Work work) {
  if (type == Type::kUint8) return work(uint8_t{});
  if (type == Type::kUint16) return work(uint16_t{});
  if (type == Type::kInt16) return work(int16_t{});
  if (type == Type::kFloat32) return work(float{});
  if (type == Type::kInt32) return work(int32_t{});
  return work(double{});
}

inline size_t bytes_of(Type type) {
  return with_type(type, [](auto zero) { return sizeof zero; });
}

// The type in which samples are blended. It holds each of them exactly.
template <class T>
using Real = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;

// The value that stands for "no data" among some pixels, or NaN. Whole numbers can reach -9999 and
// -32768 by measurement, so there these count only if they lie far below all other values.
template <class T>
Real<T> no_data_in(ConstImage pixels) {
  if constexpr (std::is_floating_point_v<T>) return -9999;
  if constexpr (std::is_signed_v<T> && std::is_integral_v<T>) {
    constexpr int kApart = 1000;
    const auto least_from = [&](T bound) {
      T least = std::numeric_limits<T>::max();
      for (size_t y = 0; y < pixels.height; ++y) {
        const uint8_t* row = pixels.row(y);
        for (size_t at = 0; at < pixels.width * pixels.channels; at += sizeof(T)) {
          const T sample = load<T>(row + at);
          least = std::min(least, sample < bound ? std::numeric_limits<T>::max() : sample);
        }
      }
      return least;
    };
    const T least = least_from(std::numeric_limits<T>::min());
    if ((least == -9999 || least == -32768) &&
        least_from(static_cast<T>(least + 1)) > least + kApart)
      return least;
  }
  return std::numeric_limits<Real<T>>::quiet_NaN();
}

// A sample to blend, or NaN if it is `no_data` or a huge float, which rasters use in the same way.
// Where a blend is NaN, the caller takes the nearest pixel, so that such marks do not spread.
template <class T>
Real<T> blendable(T sample, Real<T> no_data) {
  const Real<T> value = sample;
  if constexpr (std::is_unsigned_v<T>) return value;
  const bool is_mark = (std::abs(value) >= static_cast<Real<T>>(1e30)) | (value == no_data);
  return is_mark ? std::numeric_limits<Real<T>>::quiet_NaN() : value;
}

// The nearest sample to a number, which must be finite for a type of whole numbers.
template <class T, class Number>
T nearest_sample(Number value) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value);
  } else {
    constexpr Number kLeast = std::numeric_limits<T>::min(), kMost = std::numeric_limits<T>::max();
    const Number above_least = std::clamp(value, kLeast, kMost) - kLeast;
    return static_cast<T>(static_cast<int64_t>(above_least + Number{0.5}) +
                          std::numeric_limits<T>::min());
  }
}

}  // namespace recordsmith
