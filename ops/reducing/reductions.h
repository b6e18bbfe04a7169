#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/axes.h>

namespace spool {

// Without axes these reduce everything to rank 0. An empty list of axes reduces nothing. With
// `keepdims`, the reduced axes stay, at size 1.

/// Integers and booleans give int64.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, const Axes& axes, bool keepdims = false);

/// These pass a NaN on, share the gradient among ties, and refuse an empty axis.
Tensor max(const Tensor& x);
Tensor max(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor min(const Tensor& x);
Tensor min(const Tensor& x, const Axes& axes, bool keepdims = false);

/// The int64 index of the first extreme, or of the first NaN. Without an axis, in flatten(x).
Tensor argmax(const Tensor& x);
Tensor argmax(const Tensor& x, int axis, bool keepdims = false);
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, int axis, bool keepdims = false);

/// Whether any or all of the elements are not zero.
Tensor any(const Tensor& x);
Tensor any(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor all(const Tensor& x);
Tensor all(const Tensor& x, const Axes& axes, bool keepdims = false);

// These take floating tensors only.

Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Axes& axes, bool keepdims = false);

/// The squared deviations, summed and divided by their count less `correction`.
Tensor var(const Tensor& x);
Tensor var(const Tensor& x, const Axes& axes, bool keepdims = false, int64_t correction = 1);
Tensor stddev(const Tensor& x);
Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims = false, int64_t correction = 1);

/// The Euclidean norm. Its gradient at zero is zero.
Tensor norm(const Tensor& x);
Tensor norm(const Tensor& x, const Axes& axes, bool keepdims = false);

}  // namespace spool
