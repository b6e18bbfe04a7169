#pragma once

#include <spool/core/dtype.h>

#include <concepts>
#include <cstdint>
#include <limits>

namespace spool {

namespace detail {

/// A conversion that is defined for every value: a float is truncated into the range of int64,
/// with NaN as 0, and an integer wraps around.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::floating_point<From> && Integer<To>) {
    using Limits = std::numeric_limits<int64_t>;
    constexpr From bound = 0x1p63;
    if (value >= -bound && value < bound) return static_cast<To>(static_cast<int64_t>(value));
    return static_cast<To>(value > 0 ? Limits::max() : value < 0 ? Limits::min() : 0);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace detail

/// A plain number that remembers its kind: boolean, integer or real.
class Scalar {
 public:
  Scalar(std::same_as<bool> auto value) : integer_(value), dtype_(DType::boolean) {}
  Scalar(detail::Integer auto value) : integer_(static_cast<int64_t>(value)), dtype_(DType::i64) {}
  Scalar(std::floating_point auto value) : real_(static_cast<double>(value)), dtype_(DType::f32) {}

  /// The default dtype of its kind: bool, int64 or float32.
  DType dtype() const { return dtype_; }

  template <Element T>
  T to() const {
    return is_floating(dtype_) ? detail::convert<T>(real_) : detail::convert<T>(integer_);
  }

 private:
  int64_t integer_ = 0;
  double real_ = 0;
  DType dtype_;
};

}  // namespace spool
