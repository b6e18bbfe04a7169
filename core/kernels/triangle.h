#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// A row-major copy of matrices, with zeros above the diagonal if `lower`, and else below it.
/// Element [i][j] lies on the diagonal j - i.
Array triangle(const Array& matrices, int64_t diagonal, bool lower);

}  // namespace spool::detail::kernels
