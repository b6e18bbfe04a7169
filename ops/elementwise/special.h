#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// Special functions of each element. They keep their digits in their tails, have derivatives of any
// order, and give float32 for integers.

/// The logarithm of the size of the gamma function. It is infinite at 0, -1, -2 and so on.
Tensor lgamma(const Tensor& x);
/// Its derivative: -inf at 0, and NaN at the negative integers.
Tensor digamma(const Tensor& x);
/// 1 - erf(x).
Tensor erfc(const Tensor& x);
/// The inverse of erf: infinite at -1 and 1, and NaN beyond them.
Tensor erfinv(const Tensor& x);
/// The logarithm of the probability that a standard normal draw is below x.
Tensor log_ndtr(const Tensor& x);

}  // namespace spool
