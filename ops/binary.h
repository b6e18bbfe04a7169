#pragma once

#include <spool/ops/elementwise/operand.h>

namespace spool {

// Elementwise ops on two operands, which broadcast together and promote to one dtype. They refuse
// shapes that do not broadcast, and rows that pair up under different LoDs.

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// True division: integers give float32.
Tensor operator/(const Operand& a, const Operand& b);
/// The quotient, rounded down, and what it leaves, which has the divisor's sign. Both are exact on
/// integers, and refuse an integer divisor of 0.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor operator%(const Operand& a, const Operand& b);

Tensor pow(const Operand& base, const Operand& exponent);
/// The angle of the point (x, y).
Tensor atan2(const Operand& y, const Operand& x);
/// These pass a NaN on, and share the gradient equally in a tie.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// `a` where the boolean condition holds, else `b`. A NaN on the other side does no harm.
[[nodiscard]] Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

// Two plain numbers are the standard library's business.
Tensor pow(Scalar, Scalar) = delete;
Tensor floor_divide(Scalar, Scalar) = delete;
Tensor atan2(Scalar, Scalar) = delete;
Tensor maximum(Scalar, Scalar) = delete;
Tensor minimum(Scalar, Scalar) = delete;

// These write in place and on the tape, as Tensor::assign does. x keeps its shape and its dtype,
// except that a floating total of rank 0 widens. `x[ids] += rows` sums where an index repeats. With
// recording on, they refuse a leaf that requires a gradient.

Tensor& operator+=(Tensor& x, const Operand& y);
Tensor& operator-=(Tensor& x, const Operand& y);
Tensor& operator*=(Tensor& x, const Operand& y);
Tensor& operator/=(Tensor& x, const Operand& y);
Tensor operator+=(Tensor&& x, const Operand& y);
Tensor operator-=(Tensor&& x, const Operand& y);
Tensor operator*=(Tensor&& x, const Operand& y);
Tensor operator/=(Tensor&& x, const Operand& y);

}  // namespace spool
