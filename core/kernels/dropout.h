#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// An endless run of factors that are 0 with probability p, and else 1 / (1 - p). Each is a
/// function of a seed and its own number, whatever the dtype, so any stretch can be worked out
/// again.
class DropoutFactors {
 public:
  DropoutFactors(uint64_t seed, double p) : seed_(seed), p_(p) {}

  /// The factors from number `first` on, as a row-major array.
  Array array(int64_t first, const Shape& shape, DType dtype) const;

  /// Writes `count` of them, `stride` elements apart. For float and double.
  template <class T>
  void write(int64_t first, int64_t count, T* out, int64_t stride) const;

 private:
  uint64_t seed_;
  double p_;
};

}  // namespace spool::detail::kernels
