#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// matrices -> a row-major copy, with zeros above the diagonal if `lower`, and else below it.
/// Element [i][j] lies on the diagonal j - i.
struct Triangle {
  int64_t diagonal;
  bool lower;
};
void decompose(const Triangle& instruction, Operands inputs, Operands outputs);

Array triangle(const Array& matrices, int64_t diagonal, bool lower);

}  // namespace spool::detail::kernels
