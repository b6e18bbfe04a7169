#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// The sum of the products of two lists of one length.
Tensor dot(const Tensor& a, const Tensor& b);
/// The sum of the main diagonal: [..., m, n] to [...].
Tensor trace(const Tensor& a);

// Each of the rest takes a floating square matrix, or a stack of them: [..., n, n].

/// The x with matmul(a, x) = b, where b is [..., n, k] and the leading axes broadcast. A b of [n],
/// or of a's shape without its last axis, holds vectors. Refuses a singular matrix.
Tensor solve(const Tensor& a, const Tensor& b);

/// Refuses a singular matrix. To multiply by an inverse, solve is faster and more accurate.
Tensor inverse(const Tensor& a);

/// The lower triangular L with L times its transpose = a. It takes a to be symmetric: it reads the
/// lower triangle, and its gradient is symmetric. Refuses a matrix that is not positive definite.
Tensor cholesky(const Tensor& a);

struct Cholesky {
  Tensor lower;  ///< all NaN for a matrix that is not positive definite, which gets no gradient
  Tensor ok;     ///< boolean, [...]
};
/// The same, but a bad matrix does not stop the others. It reads nothing on the host.
Cholesky try_cholesky(const Tensor& a);

struct TriangularOptions {
  bool upper = false;  ///< the other triangle is not read
};
/// solve() for a triangular a, and a b of [n] or [..., n, k]. Refuses a zero on its diagonal; under
/// vmap that gives NaN or inf.
Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options = {});
/// solve() for the matrix whose Cholesky factor is given.
Tensor cholesky_solve(const Tensor& b, const Tensor& lower);

/// The sum of a^k / k!. Refuses a row whose sizes add up to more than 2^40.
Tensor matrix_exp(const Tensor& a);

/// The logarithm of the determinant: [...]. It is NaN where that is negative. For a singular matrix
/// it is minus infinity, and the backward pass throws.
Tensor logdet(const Tensor& a);

// The signs of the vectors below are arbitrary. Where two values are equal, so are the vectors that
// go with them, and a result that depends on those has no finite gradient.

struct Eigh {
  Tensor values;   ///< [..., n], from the smallest up
  Tensor vectors;  ///< [..., n, n], one in each column
};
/// The eigenvalues of a symmetric matrix. It reads the lower triangle, its gradient is symmetric,
/// and it refuses a NaN or an infinity.
Eigh eigh(const Tensor& a);

// These also take [..., m, n], and k is the lesser of m and n.

struct Svd {
  Tensor u;   ///< [..., m, k], with orthonormal columns
  Tensor s;   ///< [..., k], from the largest down
  Tensor vh;  ///< [..., k, n], with orthonormal rows
};
/// a = u times diag(s) times vh. Refuses a NaN or an infinity.
Svd svd(const Tensor& a);

struct Qr {
  Tensor q;  ///< [..., m, k], with orthonormal columns
  Tensor r;  ///< [..., k, n], upper triangular
};
/// a = q times r. The backward pass refuses a matrix whose first k columns are not independent.
Qr qr(const Tensor& a);

}  // namespace spool
