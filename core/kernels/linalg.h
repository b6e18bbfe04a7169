#pragma once

#include <spool/core/array.h>

#include <string_view>

namespace spool::detail::kernels {

// These take stacks of square matrices in float32 or float64, and compute in float64. They refuse
// a matrix that they cannot factor in the name of `op`.

/// The x with a times x = b, for [..., n, n] and [..., n, k] whose leading axes broadcast.
Array solve(std::string_view op, const Array& a, const Array& b);

/// The lower triangular factor, from the lower triangle of a.
Array cholesky(std::string_view op, const Array& a);

/// Minus infinity for a singular matrix, and NaN for a negative determinant.
Array log_determinant(const Array& a);

}  // namespace spool::detail::kernels
