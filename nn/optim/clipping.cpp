#include <spool/autograd/guards.h>
#include <spool/core/detail/pointer_map.h>
#include <spool/nn/optim/clipping.h>
#include <spool/ops/binary.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/elementwise/unary.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/views.h>

namespace spool::optim {
namespace {

// Each gradient once, however often its parameter is listed.
Inputs gradients_to_clip(const std::vector<Tensor>& parameters) {
  detail::PointerMap<bool> seen;
  Inputs grads;
  for (const Tensor& parameter : parameters) {
    Tensor grad = parameter.grad();
    if (grad.defined() && parameter.requires_grad() &&
        !std::exchange(seen.find_or_add(&parameter.impl(), false), true))
      grads.push_back(std::move(grad));
  }
  return grads;
}

Tensor clip_by_norm(std::string_view op, const std::vector<Tensor>& parameters, double max_norm) {
  if (!(max_norm >= 0)) throw ValueError("{}: max_norm is {}; it must be at least 0", op, max_norm);
  const NoGrad no_grad;
  Inputs grads = gradients_to_clip(parameters);
  if (grads.empty()) return zeros({});
  Device device;
  for (const Tensor& grad : grads) device = device.is_cpu() ? grad.device() : device;
  Inputs lists;
  const auto wide = [](const Tensor& x, const Tensor& grad) {
    return cast(x, detail::arithmetic_dtype(grad.dtype()));
  };
  for (const Tensor& grad : grads)
    lists.push_back(to(wide(flatten(Tensor(grad.array())), grad), device));
  Tensor total = norm(concat(lists));
  const Tensor ratio = max_norm / (total + 1e-6);
  const Tensor factor = where(ratio < 1, ratio, 1);
  for (Tensor& grad : grads) grad *= to(wide(factor, grad), grad.device());
  return total;
}

}  // namespace

Tensor clip_gradients(const std::vector<Tensor>& parameters, double max_norm) {
  return clip_by_norm("clip_gradients", parameters, max_norm);
}

double clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm) {
  return clip_by_norm("clip_grad_norm", parameters, max_norm).item<double>();
}

void clip_grad_value(const std::vector<Tensor>& parameters, double limit) {
  if (!(limit >= 0))
    throw ValueError("clip_grad_value: the limit is {}; it must be at least 0", limit);
  const NoGrad no_grad;
  for (Tensor& grad : gradients_to_clip(parameters)) grad.assign(clamp(grad, -limit, limit));
}

}  // namespace spool::optim
