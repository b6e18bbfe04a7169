#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {
namespace {

Array scaled_by(const Array& x, double factor) {
  return map(Formula::multiply, x, number(factor, x.dtype()));
}

// a + factor * b
Array plus_scaled(const Array& a, double factor, const Array& b) {
  return map(Formula::add_product, a, number(factor, a.dtype()), b);
}

Array decayed(const Array& grad, const Array& weight, double decay) {
  return decay == 0 ? grad : plus_scaled(grad, decay, weight);
}

Array blend_into(const Array& mean, const Array& value, double kept) {
  copy(mean, plus_scaled(scaled_by(mean, kept), 1 - kept, value));
  return mean;
}

Array push_into(const Array& velocity, const Array& push, double momentum) {
  copy(velocity, plus_scaled(push, momentum, velocity));
  return velocity;
}

Array over_root(const Array& x, const Array& square, double eps, double root_scale = 1) {
  const Array root = scaled_by(map(Formula::sqrt, square), root_scale);
  return map(Formula::divide, x, map(Formula::add, root, number(eps, x.dtype())));
}

Array squared(const Array& x) { return map(Formula::multiply, x, x); }

}  // namespace

// All the parameters of a step ask for the same power, which takes as long as a small one's update.
template <int Which>
double power_of_beta(double beta, int64_t count) {
  constinit thread_local double known_beta = 1, known = 1;
  constinit thread_local int64_t known_count = 0;
  if (beta != known_beta || count != known_count)
    known = std::pow(known_beta = beta, known_count = count);
  return known;
}

double AdamStep::unbiased_lr() const { return lr / (1 - power_of_beta<1>(beta1, count)); }

double AdamStep::unbiasing_of_root() const {
  return 1 / std::sqrt(1 - power_of_beta<2>(beta2, count));
}

void decompose(const SgdStep& step, Operands inputs, Operands outputs) {
  const Array& weight = *outputs[0];
  Array direction = decayed(*inputs[0], weight, step.weight_decay);
  if (const Array* velocity = outputs.optional(1)) {
    push_into(*velocity, direction, step.momentum);
    direction = step.nesterov ? plus_scaled(direction, step.momentum, *velocity) : *velocity;
  }
  copy(weight, plus_scaled(weight, -step.lr, direction));
}

void decompose(const AdamStep& step, Operands inputs, Operands outputs) {
  const Array& weight = *outputs[0];
  const Array grad = decayed(*inputs[0], weight, step.weight_decay);
  const Array mean = blend_into(*outputs[1], grad, step.beta1);
  const Array mean_square = blend_into(*outputs[2], squared(grad), step.beta2);
  if (const Array* largest = outputs.optional(3)) update(*largest, Formula::maximum, mean_square);
  const Array direction = over_root(mean, *outputs.back(), step.eps, step.unbiasing_of_root());
  copy(weight, plus_scaled(scaled_by(weight, step.shrink()), -step.unbiased_lr(), direction));
}

void decompose(const RmspropStep& step, Operands inputs, Operands outputs) {
  const Array& weight = *outputs[0];
  const Array grad = decayed(*inputs[0], weight, step.weight_decay);
  Array variance = blend_into(*outputs[1], squared(grad), step.alpha);
  if (step.centered) {
    const Array mean = blend_into(*outputs[2], grad, step.alpha);
    variance = map(Formula::relu, map(Formula::subtract, variance, squared(mean)));
  }
  Array direction = over_root(grad, variance, step.eps);
  if (step.momentum != 0) direction = push_into(*outputs.back(), direction, step.momentum);
  copy(weight, plus_scaled(weight, -step.lr, direction));
}

void decompose(const AdagradStep& step, Operands inputs, Operands outputs) {
  const Array& weight = *outputs[0];
  const Array grad = decayed(*inputs[0], weight, step.weight_decay);
  update(*outputs[1], Formula::add, squared(grad));
  copy(weight, plus_scaled(weight, -step.decayed_lr(), over_root(grad, *outputs[1], step.eps)));
}

template <class Step>
void take_step(const Step& step, const Array& grad, Operands updated) {
  launch(step, {&grad}, updated);
}

template void take_step(const SgdStep&, const Array&, Operands);
template void take_step(const AdamStep&, const Array&, Operands);
template void take_step(const RmspropStep&, const Array&, Operands);
template void take_step(const AdagradStep&, const Array&, Operands);

}  // namespace spool::detail::kernels
