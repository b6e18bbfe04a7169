#pragma once

#include <spool/core/array.h>
#include <spool/core/random.h>
#include <spool/core/scalar.h>

namespace spool::detail::kernels {

/// start, start + step, ... in integer arithmetic where both are integers.
Array ramp(int64_t count, Scalar start, Scalar step, DType dtype);

// Element i of a random array comes from 64 bits of its own, whatever the dtype. So float32 and
// float64 draw the same numbers, up to rounding.

/// In [0, 1).
Array uniform(Generator& generator, const Shape& shape, DType dtype);
Array normal(Generator& generator, const Shape& shape, DType dtype);
/// int64 from `low` up to `high`.
Array integers(Generator& generator, const Shape& shape, int64_t low, int64_t high);
/// The int64 numbers from 0 up to `count`, shuffled.
Array permutation(Generator& generator, int64_t count);

}  // namespace spool::detail::kernels
