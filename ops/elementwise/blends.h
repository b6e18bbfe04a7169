#pragma once

#include <spool/ops/elementwise/operand.h>

namespace spool {

// Elementwise ops that bound or mix their operands, which broadcast together.

/// x, but no less than `low`, or no more than `high`. They pass a NaN on. In a tie, x gets all of
/// the gradient.
[[nodiscard]] Tensor clamp_min(const Tensor& x, const Operand& low);
[[nodiscard]] Tensor clamp_max(const Tensor& x, const Operand& high);
/// Both at once. Where the bounds cross, `high` wins.
[[nodiscard]] Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high);
[[nodiscard]] Tensor clamp(const Tensor& x, Scalar low, const Tensor& high);
[[nodiscard]] Tensor clamp(const Tensor& x, const Tensor& low, Scalar high);

/// `nan` in place of each NaN, and the largest finite numbers in place of the infinities.
[[nodiscard]] Tensor nan_to_num(const Tensor& x, double nan = 0);

// These give float32 for integers:

/// a + weight * (b - a). It is exactly a at a weight of 0, and exactly b at 1.
[[nodiscard]] Tensor lerp(const Tensor& a, const Tensor& b, const Operand& weight);
/// log(e^a + e^b), without overflow. Either may be -inf.
Tensor logaddexp(const Tensor& a, const Tensor& b);
/// a * log(b), which is 0 where a is 0 unless b is NaN.
Tensor xlogy(const Tensor& a, const Tensor& b);

}  // namespace spool
