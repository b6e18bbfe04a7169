#pragma once

#include <spool/core/kernels/operands.h>
#include <spool/core/scalar.h>

namespace spool::detail::kernels {

/// source -> target, broadcast and converted. They do not overlap.
struct Copy {};

/// They may lie on two devices.
void copy(const Array& target, const Array& source);
void fill(const Array& target, Scalar value);
Array full(const Shape& shape, Scalar value, DType dtype, Device device);
/// `value` at rank 0 on the CPU, from where it goes with any device.
Array number(Scalar value, DType dtype);

/// A dense copy in the same memory order.
Array clone(const Array& array);
/// A clone with gaps between its elements and its rows where the array has them, though narrower.
/// So loops go the same way over both, and their sums have the same bits.
Array clone_with_gaps(const Array& array);
Array cast(const Array& array, DType dtype);
/// A row-major copy.
Array pack(const Array& array);

/// These copy only where they must.
Array contiguous(const Array& array);
Array reshape(const Array& array, const Shape& shape);
Array move_to(const Array& array, Device device);

/// A copy of some integers that the CPU has worked out, such as a LoD's offsets.
Array table(std::span<const int64_t> values, Device device);

}  // namespace spool::detail::kernels
