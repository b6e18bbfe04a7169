#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/optimizer_steps.h>
#include <spool/core/parallel.h>

#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/optimizer_steps.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/simd-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {
namespace {

// The state of a weight whose gradient stays 0 decays into subnormal numbers, on which arithmetic
// is many times slower. They are far too small to move the weight.
template <class V>
HWY_INLINE V flush(V x) {
  return hn::IfThenZeroElse(hn::Abs(x) < splat<V>(std::numeric_limits<Lane<V>>::min()), x);
}

// A rule updates one vector of the parameter and of each state, given the gradient's.
struct Sgd {
  SgdStep step;

  template <class V>
  HWY_INLINE void operator()(V grad, V& weight) const {
    if (step.weight_decay != 0) grad = hn::MulAdd(splat<V>(step.weight_decay), weight, grad);
    weight = hn::NegMulAdd(splat<V>(step.lr), grad, weight);
  }

  template <class V>
  HWY_INLINE void operator()(V grad, V& weight, V& velocity) const {
    if (step.weight_decay != 0) grad = hn::MulAdd(splat<V>(step.weight_decay), weight, grad);
    velocity = flush(hn::MulAdd(splat<V>(step.momentum), velocity, grad));
    const V direction =
        step.nesterov ? hn::MulAdd(splat<V>(step.momentum), velocity, grad) : velocity;
    weight = hn::NegMulAdd(splat<V>(step.lr), direction, weight);
  }
};

struct Adam {
  AdamStep step;
  // The moments start at zero, and these undo that bias.
  double rate = step.lr / (1 - std::pow(step.beta1, step.count));
  double root_scale = 1 / std::sqrt(1 - std::pow(step.beta2, step.count));

  template <class V>
  HWY_INLINE void operator()(V grad, V& weight, V& mean, V& mean_square) const {
    if (step.weight_decay != 0) grad = hn::MulAdd(splat<V>(step.weight_decay), weight, grad);
    mean = flush(hn::MulAdd(splat<V>(1 - step.beta1), grad - mean, mean));
    mean_square = flush(
        hn::MulAdd(splat<V>(1 - step.beta2) * grad, grad, splat<V>(step.beta2) * mean_square));
    const V spread = hn::MulAdd(hn::Sqrt(mean_square), splat<V>(root_scale), splat<V>(step.eps));
    weight = hn::NegMulAdd(splat<V>(rate), mean / spread, weight * splat<V>(step.shrink));
  }
};

template <class T, class Rule, size_t... I>
void apply_to(Rule rule, const T* grad, std::array<T*, sizeof...(I)> updated, int64_t begin,
              int64_t end, std::index_sequence<I...> /*indices*/) {
  int64_t i = begin;
  for (; i + lanes<T> <= end; i += lanes<T>) {
    std::array values = {load(updated[I] + i)...};
    rule(load(grad + i), values[I]...);
    (store(values[I], updated[I] + i), ...);
  }
  if (i == end) return;
  std::array values = {load_first(updated[I] + i, end - i)...};
  rule(load_first(grad + i, end - i), values[I]...);
  (store_first(values[I], updated[I] + i, end - i), ...);
}

template <class Rule, class... State>
void apply(const Rule& rule, const Array& parameter, const Array& grad, const State&... state) {
  const Array weights = contiguous(parameter);
  const Array slopes = contiguous(grad);
  parallel_for(weights.numel(), grain_for(2), [&](int64_t begin, int64_t end) {
    dispatch_floating(weights.dtype(), [&]<class T>() {
      apply_to<T>(rule, slopes.data<T>(), {weights.data<T>(), state.template data<T>()...}, begin,
                  end, std::index_sequence_for<Array, State...>());
    });
  });
  if (!parameter.is_row_major()) copy(parameter, weights);
}

void run_sgd(const SgdStep& step, const Array& parameter, const Array& grad,
             const Array* velocity) {
  if (velocity) return apply(Sgd{step}, parameter, grad, *velocity);
  apply(Sgd{step}, parameter, grad);
}

void run_adam(const AdamStep& step, const Array& parameter, const Array& grad, const Array& mean,
              const Array& mean_square) {
  apply(Adam{step}, parameter, grad, mean, mean_square);
}

}  // namespace
}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels {

HWY_EXPORT(run_sgd);
HWY_EXPORT(run_adam);

void sgd_step(const SgdStep& step, const Array& parameter, const Array& grad,
              const Array* velocity) {
  HWY_DYNAMIC_DISPATCH(run_sgd)(step, parameter, grad, velocity);
}

void adam_step(const AdamStep& step, const Array& parameter, const Array& grad, const Array& mean,
               const Array& mean_square) {
  HWY_DYNAMIC_DISPATCH(run_adam)(step, parameter, grad, mean, mean_square);
}

}  // namespace spool::detail::kernels
#endif
