#pragma once

#include <spool/core/kernels/formula.h>
#include <spool/core/kernels/loop.h>

#include <concepts>

namespace spool::detail::kernels {

/// Applies a formula to inputs of one dtype, broadcast together.
Array map(Formula formula, Operands inputs);

Array map(Formula formula, const std::same_as<Array> auto&... inputs) {
  return map(formula, std::array{&inputs...});
}

/// The same into a dense array of the result's shape, which is one of the inputs or apart from all.
void map_into(const Array& out, Formula formula, Operands inputs);

/// target = formula(target, operand). The operand has the target's dtype, broadcasts to its shape,
/// and does not overlap it.
void update(const Array& target, Formula formula, const Array& operand);

}  // namespace spool::detail::kernels
