#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// x -> its softmax, or the logarithm of that, over the axes on which `collapsed` has size 1. The
/// output is dense. Where all of those elements are -inf, the softmax is 0.
struct Softmax {
  Shape collapsed;
  bool logarithm;
};
void decompose(const Softmax& instruction, Operands inputs, Operands outputs);

Array softmax(const Array& x, const Shape& collapsed, bool logarithm);

}  // namespace spool::detail::kernels
