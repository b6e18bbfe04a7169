#include <spool/core/kernels/product_gradients.h>
#include <spool/ops/detail/elementwise.h>
#include <spool/ops/detail/product_rule.h>

namespace spool::detail {

bool ProductRule::is_unstretched(size_t input, const Tensor& grad) const {
  return needs_grad(input) && input_shape(input) == grad.shape();
}

Tensor ProductRule::share(size_t input, const Tensor& grad, const Tensor& factor,
                          bool last_use) const {
  if (!unwatched_frame() || !is_unstretched(input, grad)) return unbroadcast(input, grad, factor);
  if (Tensor total = take_total(input); total.defined()) {
    kernels::map_into(total.array(), Formula::add_product,
                      std::array{&total.array(), &grad.array(), &factor.array()});
    return total;
  }
  return last_use ? fused(Formula::multiply, grad, factor) : unbroadcast(input, grad, factor);
}

// The gradient that can take grad's place comes last, and finds the other factor's memory free.
Gradients ProductRule::product_rule(const Tensor& grad, Tensor a, Tensor b) const {
  free_saved_early();
  if (grad.numel() >= kernels::least_for_one_pass && needs_grad(0) && needs_grad(1) &&
      !is_grad_enabled()) {
    if (auto both =
            kernels::product_gradients(grad.array(), a.array(), b.array(), is_spent(grad))) {
      for (const size_t input : {0, 1}) {
        if (!is_unstretched(input, grad)) report_reduction(input, grad.shape());
      }
      return {Tensor(std::move(both->a)), Tensor(std::move(both->b))};
    }
  }
  const size_t last = is_unstretched(0, grad) ? 0 : 1;
  Gradients grads(2);
  grads[1 - last] = share(1 - last, grad, Tensor(std::move(last == 0 ? a : b)), false);
  grads[last] = share(last, grad, last == 0 ? b : a, true);
  return grads;
}

}  // namespace spool::detail
