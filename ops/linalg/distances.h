#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/axes.h>

namespace spool {

// These take floating tensors. Where a length is zero, its gradient is zero.

/// sum(|x|^p)^(1 / p), without overflow. A p of 0 counts the elements that are not zero, and an
/// infinite one takes the largest or the smallest |x|.
Tensor p_norm(const Tensor& x, double p, const Axes& axes, bool keepdims = false);

/// x over its Euclidean length along the axis, or over 1e-12 where that is less.
Tensor normalize(const Tensor& x, int axis);

/// The cosine of the angle between a and b, broadcast together, along the axis, which the result
/// lacks. A length counts as at least 1e-8.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int axis);

/// [..., m, width] and [..., n, width] to [..., m, n]: the Euclidean distance of each pair of rows.
/// Past 25 rows it goes by a product in float64, and then a distance below about 1e-7 of the rows'
/// lengths comes out as 0.
Tensor cdist(const Tensor& a, const Tensor& b);
/// Their squares. Unlike square(cdist(a, b)), it has no kink at 0, so all its derivatives are right
/// where two rows are equal.
Tensor squared_cdist(const Tensor& a, const Tensor& b);

}  // namespace spool
