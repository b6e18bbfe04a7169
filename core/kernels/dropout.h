#pragma once

#include <spool/core/array.h>
#include <spool/core/random.h>

namespace spool::detail::kernels {

/// A run of factors that are 0 with probability p, and else 1 / (1 - p). Each comes from 32 random
/// bits of its own, whatever the dtype, so any stretch of the run can be worked out again.
class DropoutFactors {
 public:
  /// Takes the bits for `count` factors out of the generator.
  DropoutFactors(Generator& generator, int64_t count, double p);

  /// The factors from number `first` on, as a row-major array.
  Array array(int64_t first, const Shape& shape, DType dtype) const;

  /// Writes `count` of them, `stride` elements apart. For float and double.
  template <class T>
  void write(int64_t first, int64_t count, T* out, int64_t stride) const;

 private:
  RandomState start_;
  double p_;
};

}  // namespace spool::detail::kernels
