#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {
namespace {

Array row_means(const Array& x) { return mean_in_range(x, {x.size(0), 1}, x.size(1)); }

Array deviations(const Array& x, const Array& statistics) {
  return map(Formula::subtract, map(Formula::subtract, x, statistics.slice(1, 0, 1)),
             statistics.slice(1, 1, 1));
}

}  // namespace

void decompose(const RowNorm& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  if (x.numel() == 0) return;
  const Array& statistics = *outputs[1];
  fill(statistics, 0);
  for (int64_t part = 0; instruction.centred && part < 2; ++part)
    copy(statistics.slice(1, part, 1), row_means(deviations(x, statistics)));
  const Array deviation = deviations(x, statistics);
  const Shape column = {x.size(0), 1};
  const auto [squares, unit] = sum_squares(deviation, column, column, instruction.eps);
  const auto in_units = [&by = unit](const Array& value) {
    return map(Formula::divide, value, by);
  };
  const Array variance = map(Formula::divide, squares, number(x.size(1), x.dtype()));
  const Array scale =
      in_units(map(Formula::rsqrt, map(Formula::add, variance,
                                       in_units(in_units(number(instruction.eps, x.dtype()))))));
  copy(statistics.slice(1, 2, 1), scale);
  update(deviation, Formula::multiply, scale);
  map_into(*outputs[0], Formula::add_product, {inputs[2], &deviation, inputs[1]});
}

void decompose(const RowNormBackward& instruction, Operands inputs, Operands outputs) {
  const Array& grad = *inputs[0];
  const Array scale = inputs[3]->slice(1, 2, 1);
  const Array standard = map(Formula::multiply, deviations(*inputs[1], *inputs[3]), scale);
  const Array pull = map(Formula::multiply, grad, *inputs[2]);
  const Array stretch = row_means(map(Formula::multiply, pull, standard));
  if (instruction.centred) update(pull, Formula::subtract, row_means(pull));
  update(pull, Formula::subtract, map(Formula::multiply, standard, stretch));
  map_into(*outputs[0], Formula::multiply, {&pull, &scale});
  copy(*outputs[1], multiply_and_sum(grad, standard, outputs[1]->shape()));
  copy(*outputs[2], reduce(Reducer::sum, grad, outputs[2]->shape()));
}

std::array<Array, 2> row_norm(const Array& x, const Array& weight, const Array& bias, bool centred,
                              double eps) {
  const int64_t rows = x.size(1) == 0 ? 0 : x.size(0);
  std::array out = {Array::like(x), Array({rows, 3}, x.dtype(), x.device())};
  launch(RowNorm{centred, eps}, {&x, &weight, &bias}, {&out.front(), &out.back()});
  return out;
}

std::array<Array, 3> row_norm_backward(const Array& grad, const Array& x, const Array& weight,
                                       const Array& statistics, bool centred) {
  const Array dx = Array::like(x);
  const Array dweight = Array::like(weight);
  const Array dbias = Array::like(weight);
  launch(RowNormBackward{centred}, {&grad, &x, &weight, &statistics}, {&dx, &dweight, &dbias});
  return {dx, dweight, dbias};
}

}  // namespace spool::detail::kernels
