#pragma once

#include <spool/core/array.h>
#include <spool/core/kernels/tile.h>
#include <spool/core/scalar.h>

namespace spool::detail::kernels {

/// Writes `source`, broadcast and converted, into `target`. They must not overlap.
void copy(const Array& target, const Array& source);
void fill(const Array& target, Scalar value);

Array full(const Shape& shape, Scalar value, DType dtype);
/// `value` at rank 0, in the dtype of `partner`.
Array constant(Scalar value, const Array& partner);

/// A dense copy in the same memory order.
Array clone(const Array& array);
Array cast(const Array& array, DType dtype);
/// A row-major copy.
Array pack(const Array& array);

/// These copy only where they must.
Array contiguous(const Array& array);
Array reshape(const Array& array, const Shape& shape);

/// Copies plane 1 to plane 0, for elements of `width` bytes.
TileKernel copy_kernel(int64_t width);

}  // namespace spool::detail::kernels
