#pragma once

// What the ops on stacks of matrices share.

#include <spool/ops/detail/family.h>
#include <spool/ops/linalg/linalg.h>
#include <spool/ops/linalg/matmul.h>

namespace spool::detail {

inline Tensor adjoint(const Tensor& matrices) { return transpose(matrices, -1, -2); }

/// The rows of a single matrix are mixed, but a stack keeps its first axis.
inline Lod stack_lod(const Tensor& a) { return lod_if(a.rank() > 2, a); }

/// `a`, unless it is no floating square matrix or stack of them.
Tensor checked_square(std::string_view op, const Tensor& a);

/// Checks a and b as solve() does, and has `solve` work on them as matrices.
Tensor solve_system(std::string_view op, const Tensor& a, const Tensor& b, bool holds_vectors,
                    FunctionRef<Tensor(const Inputs&)> solve);

}  // namespace spool::detail
