#include <spool/core/broadcast.h>
#include <spool/core/kernels/launch.h>

#include <algorithm>

namespace spool::detail::kernels {
namespace {

[[gnu::noinline]] Array make_broadcast_result(Operands inputs, DType dtype) {
  Shape shape = inputs[0]->shape();
  for (const Array* input : inputs.subspan(1))
    shape = spool::broadcast_shapes(shape, input->shape());
  return {shape, dtype, leading_order(shape, inputs), device_of(inputs)};
}

}  // namespace

AxisOrder leading_order(const Shape& shape, Operands inputs) {
  for (const Array* input : inputs) {
    if (input->shape() == shape && !input->is_expanded()) return input->memory_order();
  }
  return row_major_order(shape.rank());
}

Array make_result(Operands inputs, DType dtype) {
  const Array& first = *inputs[0];
  const auto adds_nothing = [&](const Array* input) {
    return input->rank() == 0 || input->shape() == first.shape();
  };
  if (first.is_row_major() && std::ranges::all_of(inputs.subspan(1), adds_nothing))
    return Array::like(first, dtype, device_of(inputs));
  return make_broadcast_result(inputs, dtype);
}

void map_into(const Array& out, Formula formula, Operands inputs) {
  launch(Map{formula}, inputs, {&out});
}

[[gnu::flatten]] Array map(Formula formula, Operands inputs) {
  Array out = make_result(inputs, is_comparison(formula) ? DType::boolean : inputs[0]->dtype());
  launch(Map{formula}, inputs, {&out});
  return out;
}

void update(const Array& target, Formula formula, const Array& operand) {
  if (target.is_dense()) return map_into(target, formula, {&target, &operand});
  copy(target, map(formula, target, operand));
}

}  // namespace spool::detail::kernels
