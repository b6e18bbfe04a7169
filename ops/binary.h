#pragma once

#include <spool/ops/elementwise/operand.h>

namespace spool {

// Elementwise ops on two operands, which broadcast together and promote to one dtype. They refuse
// shapes that do not broadcast, and rows that pair up under different LoDs.

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
/// True division: integers give float32.
Tensor operator/(Operand a, Operand b);
/// The quotient, rounded down, and what it leaves, which has the divisor's sign. Both are exact on
/// integers, and refuse an integer divisor of 0.
Tensor floor_divide(Operand a, Operand b);
Tensor operator%(Operand a, Operand b);

Tensor pow(Operand base, Operand exponent);
/// The angle of the point (x, y).
Tensor atan2(Operand y, Operand x);
/// These pass a NaN on, and share the gradient equally in a tie.
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);

/// `a` where the boolean condition holds, else `b`. A NaN on the other side does no harm.
Tensor where(const Tensor& condition, Operand a, Operand b);

// Two plain numbers are the standard library's business.
Tensor pow(Scalar, Scalar) = delete;
Tensor floor_divide(Scalar, Scalar) = delete;
Tensor atan2(Scalar, Scalar) = delete;
Tensor maximum(Scalar, Scalar) = delete;
Tensor minimum(Scalar, Scalar) = delete;

// Where nothing would be recorded, `x += y` writes into x's elements, and keeps its shape and
// dtype. Where it would be recorded it means `x = x + y`, and it refuses an x that is a view, a
// temporary, or a leaf that requires a gradient.

Tensor& operator+=(Tensor& x, Operand y);
Tensor& operator-=(Tensor& x, Operand y);
Tensor& operator*=(Tensor& x, Operand y);
Tensor& operator/=(Tensor& x, Operand y);
Tensor operator+=(Tensor&& x, Operand y);
Tensor operator-=(Tensor&& x, Operand y);
Tensor operator*=(Tensor&& x, Operand y);
Tensor operator/=(Tensor&& x, Operand y);

}  // namespace spool
