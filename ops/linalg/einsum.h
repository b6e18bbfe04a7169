#pragma once

#include <spool/autograd/inputs.h>

#include <string_view>

namespace spool {

/// Multiplies the operands, and sums over the labels that the result lacks: "ij,jk->ik" is a matrix
/// product.
///
/// Labels are letters, and "..." stands for the axes that have none. A label that an operand
/// repeats takes its diagonal, and an axis of size 1 broadcasts. Without "->", the result has the
/// "..." and then the labels that appear once, in alphabetical order with capitals first.
Tensor einsum(std::string_view equation, const Inputs& operands);

}  // namespace spool
