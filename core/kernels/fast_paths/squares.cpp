#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

void decompose(const Squares& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array& units = *outputs[1];
  const auto constant = [&](double value) { return number(value, x.dtype()); };
  const auto [least, most, unit] = SquaresRange::of(x.dtype());
  const Array plain = multiply_and_sum(x, x, units.shape());
  const Array too_small = map(Formula::less, plain, constant(least - instruction.eps));
  copy(units, where(map(Formula::less, constant(most), plain), constant(unit),
                    where(too_small, constant(1 / unit), constant(1))));
  const Array scaled = map(Formula::divide, x, units);
  copy(*outputs[0], multiply_and_sum(scaled, scaled, outputs[0]->shape()));
}

std::array<Array, 2> sum_squares(const Array& x, const Shape& sums, const Shape& units,
                                 double eps) {
  const AxisOrder order = leading_order(x.shape(), {&x});
  std::array out = {Array(sums, x.dtype(), order, x.device()),
                    Array(units, x.dtype(), order, x.device())};
  launch(Squares{eps}, {&x}, {&out.front(), &out.back()});
  return out;
}

}  // namespace spool::detail::kernels
