#include <spool/core/kernels/launch.h>

#include <algorithm>

namespace spool::detail::kernels {

void decompose(const Triangle& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array border =
      ramp(x.shape()[-2], instruction.diagonal, 1, DType::i64, x.device()).expand_dims(1);
  const Array column = ramp(x.shape()[-1], 0, 1, DType::i64, x.device());
  const Array kept = instruction.lower ? map(Formula::less_equal, column, border)
                                       : map(Formula::less_equal, border, column);
  const Array zero = number(0, x.dtype());
  map_into(*outputs[0], Formula::where, {&x, &zero, &kept});
}

Array triangle(const Array& matrices, int64_t diagonal, bool lower) {
  const Shape& shape = matrices.shape();
  Array out(shape, matrices.dtype(), matrices.device());
  launch(Triangle{std::clamp(diagonal, -shape[-2], shape[-1]), lower}, {&matrices}, {&out});
  return out;
}

}  // namespace spool::detail::kernels
