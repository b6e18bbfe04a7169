#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

// Each row is shifted by its peak, so that no exponential overflows.
void decompose(const Softmax& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array& y = *outputs[0];
  const Array peak = reduce(Reducer::max, x, instruction.collapsed);
  map_into(y, Formula::shifted_exp, {&x, &peak});
  const Array total = reduce(Reducer::sum, y, instruction.collapsed);
  if (!instruction.logarithm) return update(y, Formula::divide_or_zero, total);
  map_into(total, Formula::log, {&total});
  map_into(y, Formula::log_softmax, {&x, &peak, &total});
}

Array softmax(const Array& x, const Shape& collapsed, bool logarithm) {
  Array y = make_result({&x}, x.dtype());
  launch(Softmax{collapsed, logarithm}, {&x}, {&y});
  return y;
}

}  // namespace spool::detail::kernels
