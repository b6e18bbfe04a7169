#pragma once

#include <spool/core/kernels/operands.h>
#include <spool/core/kernels/primitives/formula.h>

#include <concepts>

namespace spool::detail::kernels {

/// inputs, of one dtype and broadcast -> out, which is dense, and one of them or apart from all.
struct Map {
  Formula formula;
};

/// Applies a formula to inputs of one dtype, broadcast together.
Array map(Formula formula, Operands inputs);
Array map(Formula formula, const std::same_as<Array> auto&... inputs) {
  return map(formula, {&inputs...});
}
/// The same into a dense array of the result's shape.
void map_into(const Array& out, Formula formula, Operands inputs);

/// `a` where `condition` holds and `b` elsewhere.
inline Array where(const Array& condition, const Array& a, const Array& b) {
  return map(Formula::where, a, b, condition);
}

/// target = formula(target, operand). The operand has the target's dtype, broadcasts to its shape,
/// and does not overlap it.
void update(const Array& target, Formula formula, const Array& operand);

/// The memory order of the first input that has all of `shape`'s elements, or else row-major.
AxisOrder leading_order(const Shape& shape, Operands inputs);
/// An uninitialized result for an elementwise op: of the inputs' broadcast shape, in their order.
Array make_result(Operands inputs, DType dtype);

}  // namespace spool::detail::kernels
