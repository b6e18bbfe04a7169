#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// These work on the last two axes. Diagonal 0 is the main one, and positive ones lie above it.

/// x on and below the diagonal, and zeros above it.
[[nodiscard]] Tensor tril(const Tensor& x, int64_t diagonal = 0);
/// x on and above the diagonal, and zeros below it.
[[nodiscard]] Tensor triu(const Tensor& x, int64_t diagonal = 0);

/// A view of the main diagonal: [..., m, n] to [..., min(m, n)].
Tensor diagonal(const Tensor& x);
/// The square matrix that has a list on its diagonal, or a copy of a matrix's diagonal.
Tensor diag(const Tensor& x);

}  // namespace spool
