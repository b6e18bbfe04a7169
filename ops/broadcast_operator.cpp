#include <spool/core/kernels/reduce.h>
#include <spool/ops/detail/family.h>

namespace spool {

Tensor BroadcastOperator::unbroadcast(size_t input, const Tensor& grad) const {
  if (!needs_grad(input)) return {};
  report_reduction(input, grad.shape());
  return grad.shape() == input_shape(input) ? grad : sum_to(grad, input_shape(input));
}

Tensor BroadcastOperator::unbroadcast(size_t input, const Tensor& grad,
                                      const Tensor& factor) const {
  if (!needs_grad(input)) return {};
  const Shape& shape = input_shape(input);
  const bool fusable = !is_grad_enabled() && grad.dtype() == factor.dtype() &&
                       detail::broadcasts_to(factor.shape(), grad.shape()) &&
                       detail::broadcasts_to(shape, grad.shape());
  if (!fusable) return unbroadcast(input, grad * factor);

  report_reduction(input, grad.shape());
  if (shape == grad.shape()) {
    return Tensor(kernels::map(Formula::multiply, grad.array(), factor.array()), grad.lod());
  }
  return Tensor(kernels::multiply_and_sum(grad.array(), factor.array(), shape));
}

}  // namespace spool
