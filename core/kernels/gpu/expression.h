#pragma once

#include <spool/core/dtype.h>
#include <spool/core/kernels/primitives/formula.h>

#include <string>

namespace spool::detail::kernels::gpu {

/// A formula as the text of an expression in its inputs, x0, x1 and so on.
struct PrintedFormula {
  std::string text;
  size_t inputs;
};

/// For inputs of `dtype`. Refuses one that the formula does not take.
PrintedFormula print_formula(Formula formula, DType dtype);

}  // namespace spool::detail::kernels::gpu
