#pragma once

#include <spool/ops/elementwise/operand.h>

namespace spool {

// Comparisons and logic broadcast as arithmetic does, and give booleans, which have no gradient.

Tensor operator<(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor equal(Scalar, Scalar) = delete;
Tensor not_equal(Scalar, Scalar) = delete;

/// Anything but zero counts as true.
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
/// The same for boolean tensors alone, since on integers they could be taken for bitwise ops.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator^(const Tensor& a, const Tensor& b);
Tensor operator!(const Tensor& mask);

Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

/// Two numbers are close if they are equal, or finite with |a - b| <= atol + rtol * |b|.
struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

Tensor isclose(const Tensor& a, const Tensor& b, Tolerance tolerance = {});
bool allclose(const Tensor& a, const Tensor& b, Tolerance tolerance = {});

}  // namespace spool
