#include <spool/core/kernels/fast_paths/product_gradients.h>
#include <spool/ops/detail/elementwise.h>
#include <spool/ops/detail/product_rule.h>

namespace spool::detail {

namespace {

// The gradient of an input that has grad's shape.
Tensor scaled(size_t input, const Tensor& grad, const Tensor& factor, bool last_use) {
  if (Tensor total = take_total(input); total.defined()) {
    kernels::map_into(total.array(), Formula::add_chain,
                      std::array{&total.array(), &grad.array(), &factor.array()});
    return total;
  }
  if (last_use) return fused(Formula::chain, grad, factor);
  return Tensor(kernels::map(Formula::chain, grad.array(), factor.array()), grad.lod());
}

}  // namespace

Gradients ProductRule::product_rule(const Tensor& grad, Tensor a, Tensor b) const {
  if (is_grad_enabled()) return {unbroadcast(0, grad, b), unbroadcast(1, grad, a)};
  free_saved_early();
  const auto is_whole = [&](size_t input) {
    return needs_grad(input) && input_shape(input) == grad.shape();
  };
  const std::array whole = {is_whole(0), is_whole(1)};

  if (grad.numel() >= kernels::least_for_one_pass && needs_grad(0) && needs_grad(1)) {
    if (auto both =
            kernels::product_gradients(grad.array(), a.array(), b.array(), is_spent(grad))) {
      for (const size_t input : {0, 1}) {
        if (!whole[input]) report_reduction(input, grad.shape());
      }
      return {Tensor(std::move(both->front())), Tensor(std::move(both->back()))};
    }
  }

  // The gradient that can take grad's place comes last, and finds the other factor's memory free.
  const size_t last = whole[0] ? 0 : 1;
  Gradients grads(2);
  for (const size_t input : {1 - last, last}) {
    const Tensor factor = std::move(input == 0 ? b : a);
    grads[input] = whole[input] ? scaled(input, grad, factor, input == last)
                                : unbroadcast(input, grad, factor);
  }
  return grads;
}

}  // namespace spool::detail
