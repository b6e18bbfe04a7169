#pragma once

// Back ends move 16-bit elements, and convert them to and from float32. The CPU also multiplies by
// a matrix of them. Any other instruction gets float32 copies of its 16-bit operands.

#include <spool/core/kernels/instruction.h>

namespace spool::detail::kernels {

bool needs_widening(const Instruction& instruction, Operands inputs, Operands outputs);
void launch_widened(const Instruction& instruction, Operands inputs, Operands outputs);

}  // namespace spool::detail::kernels
