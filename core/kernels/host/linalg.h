#pragma once

#include <spool/core/kernels/operands.h>

#include <array>
#include <string_view>

namespace spool::detail::kernels {

// These take stacks of matrices in float32 or float64, and compute in float64. They refuse a matrix
// that they cannot factor, in the name of `op` where they have one. k is the lesser of m and n.

/// a, b -> the x with a times x = b, for [..., n, n] and [..., n, k] whose leading axes broadcast.
struct Solve {
  static constexpr bool on_host = true;
  std::string_view op;
};

/// a -> the lower triangular factor, from the lower triangle of a.
struct Cholesky {
  static constexpr bool on_host = true;
  std::string_view op;
};

/// a -> the logarithms: minus infinity for a singular matrix, and NaN for a negative determinant.
struct LogDeterminant {
  static constexpr bool on_host = true;
};

/// a of [..., m, n] -> u of [..., m, k], the values from the largest down, and vh of [..., k, n].
struct SingularValues {
  static constexpr bool on_host = true;
};

/// a of [..., m, n] -> q of [..., m, k], and the upper triangular r of [..., k, n].
struct Orthogonalize {
  static constexpr bool on_host = true;
};

/// a, of which the lower triangle is read -> the values from the smallest up, and the vectors as
/// columns.
struct Eigenvalues {
  static constexpr bool on_host = true;
};

Array solve(std::string_view op, const Array& a, const Array& b);
Array cholesky(std::string_view op, const Array& a);
Array log_determinant(const Array& a);
std::array<Array, 3> singular_values(const Array& a);
std::array<Array, 2> orthogonalize(const Array& a);
std::array<Array, 2> eigenvalues(const Array& a);

}  // namespace spool::detail::kernels
