#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// Each takes a floating square matrix, or a stack of them: [..., n, n].

/// The x with matmul(a, x) = b, where b is [..., n, k] and the leading axes broadcast. A b of [n],
/// or of a's shape without its last axis, holds vectors. Refuses a singular matrix.
Tensor solve(const Tensor& a, const Tensor& b);

/// Refuses a singular matrix. To multiply by an inverse, solve is faster and more accurate.
Tensor inverse(const Tensor& a);

/// The lower triangular L with L times its transpose = a. It takes a to be symmetric: it reads the
/// lower triangle, and its gradient is symmetric. Refuses a matrix that is not positive definite.
Tensor cholesky(const Tensor& a);

/// The logarithm of the determinant: [...]. It is NaN where that is negative. For a singular matrix
/// it is minus infinity, and the backward pass throws.
Tensor logdet(const Tensor& a);

}  // namespace spool
