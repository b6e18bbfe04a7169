#include <spool/core/kernels/primitives/reduce.h>
#include <spool/ops/detail/family.h>

namespace spool {

Tensor BroadcastOperator::unbroadcast(size_t input, const Tensor& grad) const {
  if (!needs_grad(input)) return {};
  if (grad.shape() == input_shape(input)) return grad;
  report_reduction(input, grad.shape());
  return sum_to(grad, input_shape(input));
}

Tensor BroadcastOperator::unbroadcast(size_t input, const Tensor& grad,
                                      const Tensor& factor) const {
  if (!needs_grad(input)) return {};
  const Shape& shape = input_shape(input);
  if (is_grad_enabled() || grad.dtype() != factor.dtype())
    return unbroadcast(input, detail::chain(grad, factor));
  if (shape == grad.shape())
    return Tensor(kernels::map(Formula::chain, grad.array(), factor.array()), grad.lod());

  const Shape product = broadcast_shapes(grad.shape(), factor.shape());
  if (!detail::broadcasts_to(shape, product))
    return unbroadcast(input, detail::chain(grad, factor));  // which refuses it
  report_reduction(input, product);
  return Tensor(
      kernels::multiply_and_sum(grad.array(), factor.array(), shape, kernels::Reducer::chain));
}

}  // namespace spool
