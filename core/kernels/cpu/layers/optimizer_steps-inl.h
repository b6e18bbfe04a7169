#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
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
  double rate = unbiased_lr();
  double root_scale = unbiasing_of_root();
  double kept = shrink();

  template <class V, class... Optional>
  HWY_INLINE void operator()(V grad, V& weight, V& mean, V& mean_square,
                             Optional&... largest) const {
    mean = next_mean(mean, grad, beta1);
    mean_square = next_mean_square(mean_square, grad, beta2);
    V square = mean_square;
    ((square = largest = hn::IfThenElse(largest > square, largest, square)), ...);
    const V spread = hn::MulAdd(hn::Sqrt(square), splat<V>(root_scale), splat<V>(eps));
    weight = descend(weight * splat<V>(kept), mean / spread, rate);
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
  double rate = decayed_lr();

  template <class V>
  HWY_INLINE void operator()(V grad, V& weight, V& squares) const {
    squares = hn::MulAdd(grad, grad, squares);
    weight = descend(weight, grad / (hn::Sqrt(squares) + splat<V>(eps)), rate);
  }
};

template <class Rule, class V, class... State>
HWY_INLINE void decay_and_step(const Rule& rule, V grad, V& weight, State&... state) {
  if (rule.weight_decay != 0) grad = hn::MulAdd(splat<V>(rule.weight_decay), weight, grad);
  rule(grad, weight, state...);
}

template <class T, class Rule, class Step, size_t... I>
void step_row(const Slab& slab) {
  const Rule rule{*static_cast<const Step*>(static_cast<const KernelCall&>(slab).more)};
  const T* grad = slab.planes[0].row<T>(0);
  const std::array updated = {slab.planes[I + 1].template row<T>(0)...};
  const int64_t end = slab.columns;
  int64_t i = 0;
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

template <class T>
SlabKernel find_step(StepRule rule, size_t states) {
  if (std::holds_alternative<const SgdStep*>(rule))
    return states == 0 ? step_row<T, Sgd, SgdStep, 0> : step_row<T, Sgd, SgdStep, 0, 1>;
  if (std::holds_alternative<const AdamStep*>(rule))
    return states == 2 ? step_row<T, Adam, AdamStep, 0, 1, 2>
                       : step_row<T, Adam, AdamStep, 0, 1, 2, 3>;
  if (std::holds_alternative<const AdagradStep*>(rule))
    return step_row<T, Adagrad, AdagradStep, 0, 1>;
  return states == 1   ? step_row<T, Rmsprop, RmspropStep, 0, 1>
         : states == 2 ? step_row<T, Rmsprop, RmspropStep, 0, 1, 2>
                       : step_row<T, Rmsprop, RmspropStep, 0, 1, 2, 3>;
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
