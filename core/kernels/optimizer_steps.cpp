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

template <class V>
HWY_INLINE V next_mean(V mean, V grad, double kept) {
  return flush(hn::MulAdd(splat<V>(1 - kept), grad - mean, mean));
}

template <class V>
HWY_INLINE V next_mean_square(V mean_square, V grad, double kept) {
  return flush(hn::MulAdd(splat<V>(1 - kept) * grad, grad, splat<V>(kept) * mean_square));
}

template <class V>
HWY_INLINE V next_velocity(V velocity, V push, double momentum) {
  return flush(hn::MulAdd(splat<V>(momentum), velocity, push));
}

template <class V>
HWY_INLINE V descend(V weight, V direction, double lr) {
  return hn::NegMulAdd(splat<V>(lr), direction, weight);
}

// A rule updates one vector of the parameter and of each state, given the gradient's.
struct Sgd : SgdStep {
  template <class V>
  HWY_INLINE void operator()(V grad, V& weight) const {
    weight = descend(weight, grad, lr);
  }

  template <class V>
  HWY_INLINE void operator()(V grad, V& weight, V& velocity) const {
    velocity = next_velocity(velocity, grad, momentum);
    weight = descend(weight, nesterov ? next_velocity(velocity, grad, momentum) : velocity, lr);
  }
};

struct Adam : AdamStep {
  // The moments start at zero, and these undo that bias.
  double rate = lr / (1 - std::pow(beta1, count));
  double root_scale = 1 / std::sqrt(1 - std::pow(beta2, count));

  template <class V>
  HWY_INLINE void operator()(V grad, V& weight, V& mean, V& mean_square) const {
    mean = next_mean(mean, grad, beta1);
    mean_square = next_mean_square(mean_square, grad, beta2);
    const V spread = hn::MulAdd(hn::Sqrt(mean_square), splat<V>(root_scale), splat<V>(eps));
    weight = descend(weight * splat<V>(shrink), mean / spread, rate);
  }
};

struct Rmsprop : RmspropStep {
  template <class V, class... Optional>
  HWY_INLINE void operator()(V grad, V& weight, V& mean_square, Optional&... optional) const {
    const std::array state = {&mean_square, &optional...};
    constexpr bool has_more = sizeof...(Optional) > 0;
    V variance = mean_square = next_mean_square(mean_square, grad, alpha);
    if constexpr (has_more) {
      if (centered) {
        const V mean = *state[1] = next_mean(*state[1], grad, alpha);
        // Under a steady gradient, rounding can take the difference below zero.
        variance = hn::NegMulAdd(mean, mean, variance);
        variance = hn::IfThenZeroElse(variance < splat<V>(0), variance);
      }
    }
    V direction = grad / (hn::Sqrt(variance) + splat<V>(eps));
    if (has_more && momentum != 0)
      direction = *state.back() = next_velocity(*state.back(), direction, momentum);
    weight = descend(weight, direction, lr);
  }
};

struct Adagrad : AdagradStep {
  template <class V>
  HWY_INLINE void operator()(V grad, V& weight, V& squares) const {
    squares = hn::MulAdd(grad, grad, squares);
    weight = descend(weight, grad / (hn::Sqrt(squares) + splat<V>(eps)), lr);
  }
};

template <class Rule, class V, class... State>
HWY_INLINE void decay_and_step(const Rule& rule, V grad, V& weight, State&... state) {
  if (rule.weight_decay != 0) grad = hn::MulAdd(splat<V>(rule.weight_decay), weight, grad);
  rule(grad, weight, state...);
}

template <class T, class Rule, size_t... I>
void apply_to(Rule rule, const T* grad, std::array<T*, sizeof...(I)> updated, int64_t begin,
              int64_t end, std::index_sequence<I...> /*indices*/) {
  int64_t i = begin;
  for (; i + lanes<T> <= end; i += lanes<T>) {
    std::array values = {load(updated[I] + i)...};
    decay_and_step(rule, load(grad + i), values[I]...);
    (store(values[I], updated[I] + i), ...);
  }
  if (i == end) return;
  std::array values = {load_first(updated[I] + i, end - i)...};
  decay_and_step(rule, load_first(grad + i, end - i), values[I]...);
  (store_first(values[I], updated[I] + i, end - i), ...);
}

template <size_t States, class Rule>
void apply(const Rule& rule, const Trainee& arrays) {
  const Array weights = contiguous(arrays.parameter);
  const Array slopes = contiguous(arrays.grad);
  share_out(weights.numel(), 2, [&](int64_t begin, int64_t end) {
    dispatch_floating(weights.dtype(), [&]<class T>() {
      std::array<T*, States + 1> updated = {weights.data<T>()};
      for (size_t i = 1; i < updated.size(); ++i) updated[i] = arrays.state[i - 1]->data<T>();
      apply_to<T>(rule, slopes.data<T>(), updated, begin, end,
                  std::make_index_sequence<States + 1>());
    });
  });
  if (!arrays.parameter.is_row_major()) copy(arrays.parameter, weights);
}

void run_sgd(const SgdStep& step, const Trainee& arrays) {
  if (arrays.state[0]) return apply<1>(Sgd{step}, arrays);
  apply<0>(Sgd{step}, arrays);
}

void run_adam(const AdamStep& step, const Trainee& arrays) { apply<2>(Adam{step}, arrays); }

void run_rmsprop(const RmspropStep& step, const Trainee& arrays) {
  if (arrays.state[2]) return apply<3>(Rmsprop{step}, arrays);
  if (arrays.state[1]) return apply<2>(Rmsprop{step}, arrays);
  apply<1>(Rmsprop{step}, arrays);
}

void run_adagrad(const AdagradStep& step, const Trainee& arrays) {
  apply<1>(Adagrad{step}, arrays);
}

}  // namespace
}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels {

HWY_EXPORT(run_sgd);
HWY_EXPORT(run_adam);
HWY_EXPORT(run_rmsprop);
HWY_EXPORT(run_adagrad);

void sgd_step(const SgdStep& step, const Trainee& arrays) {
  HWY_DYNAMIC_DISPATCH(run_sgd)(step, arrays);
}

void adam_step(const AdamStep& step, const Trainee& arrays) {
  HWY_DYNAMIC_DISPATCH(run_adam)(step, arrays);
}

void rmsprop_step(const RmspropStep& step, const Trainee& arrays) {
  HWY_DYNAMIC_DISPATCH(run_rmsprop)(step, arrays);
}

void adagrad_step(const AdagradStep& step, const Trainee& arrays) {
  HWY_DYNAMIC_DISPATCH(run_adagrad)(step, arrays);
}

}  // namespace spool::detail::kernels
#endif
