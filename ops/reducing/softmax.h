#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/axes.h>

namespace spool {

// None of these overflows, and -inf masks an element. They give float32 for integers.

/// A row that is all masked gives zeros, with zero gradient.
Tensor softmax(const Tensor& x, int axis);
/// A row that is all masked gives -inf.
Tensor log_softmax(const Tensor& x, int axis);

/// Without axes, over all of them.
Tensor logsumexp(const Tensor& x);
Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims = false);

}  // namespace spool
