#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// Functions of each element. These keep an integer dtype:

Tensor operator-(const Tensor& x);
/// Its gradient at 0 is 0.
Tensor abs(const Tensor& x);
Tensor square(const Tensor& x);
/// These four have a gradient of zero. sign(NaN) is 0, and round() takes a half to the even side.
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);
/// Passes a NaN on. The gradient flows where low <= x <= high.
[[nodiscard]] Tensor clamp(const Tensor& x, Scalar low, Scalar high);

// These give float32 for integers:

Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor erf(const Tensor& x);

/// Angles are in radians. Outside a function's domain, the result is NaN.
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);

}  // namespace spool
