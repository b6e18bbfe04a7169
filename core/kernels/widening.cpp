#include <spool/core/kernels/launch.h>
#include <spool/core/kernels/widening.h>

#include <algorithm>

namespace spool::detail::kernels {
namespace {

bool has_16_bits(Operands arrays) {
  return std::ranges::any_of(arrays, [](const Array* x) { return is_16_bit(x->dtype()); });
}

// It has the same strides, on which an instruction may rely.
Array in_float32(const Array& x, bool with_values) {
  if (!is_16_bit(x.dtype())) return x;
  int64_t extent = 1;
  for (int axis = 0; axis < x.rank(); ++axis) extent += (x.size(axis) - 1) * x.stride(axis);
  if (x.numel() == 0) extent = 0;
  const Array wide({extent}, DType::f32, x.device());
  if (with_values) copy(wide, x.view({extent}, {1}));
  return wide.view(x.shape(), x.strides());
}

bool updates_outputs(const Instruction& instruction) {
  return instruction.visit([]<class I>(const I& each) {
    if constexpr (std::same_as<I, Matmul>) return each.adds;
    return std::same_as<I, Scatter> || requires { each.lr; };
  });
}

}  // namespace

bool needs_widening(const Instruction& instruction, Operands inputs, Operands outputs) {
  if (!has_16_bits(inputs) && !has_16_bits(outputs)) return false;
  if (std::holds_alternative<Copy>(instruction)) {
    const auto [from, to] = std::pair(inputs[0]->dtype(), outputs[0]->dtype());
    return from != to && from != DType::f32 && to != DType::f32;
  }
  if (std::holds_alternative<Matmul>(instruction)) {
    return has_16_bits(outputs) || has_16_bits(inputs.first(1)) || has_16_bits(inputs.subspan(2)) ||
           outputs[0]->rank() > 2 || !outputs[0]->device().is_cpu();
  }
  return !std::holds_alternative<Gather>(instruction);
}

void launch_widened(const Instruction& instruction, Operands inputs, Operands outputs) {
  const bool updates = updates_outputs(instruction);
  const StandIns given(inputs, [](const Array& x) { return in_float32(x, true); });
  const StandIns made(outputs, [&](const Array& x) { return in_float32(x, updates); });
  launch_any(instruction, given, made);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_16_bit(outputs[i]->dtype())) copy(*outputs[i], *Operands(made)[i]);
  }
}

}  // namespace spool::detail::kernels
