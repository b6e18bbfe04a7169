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
Tensor clamp(const Tensor& x, Scalar low, Scalar high);

// These give float32 for integers:

Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor erf(const Tensor& x);

}  // namespace spool
