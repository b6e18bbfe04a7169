#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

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
void apply(const Rule& rule, const Array& grad, Operands arrays) {
  const Array& weights = *arrays[0];
  if (!weights.is_row_major() || !grad.is_row_major()) {
    const Array dense = contiguous(weights);
    std::array<const Array*, States + 1> others = {&dense};
    std::copy(arrays.begin() + 1, arrays.end(), others.begin() + 1);
    apply<States>(rule, contiguous(grad), others);
    if (!weights.is_row_major()) copy(weights, dense);
    return;
  }
  share_out(weights.numel(), 2, [&](int64_t begin, int64_t end) {
    dispatch_floating(weights.dtype(), [&]<class T>() {
      std::array<T*, States + 1> updated = {weights.data<T>()};
      for (size_t i = 1; i < updated.size(); ++i) updated[i] = arrays[i]->data<T>();
      apply_to<T>(rule, grad.data<T>(), updated, begin, end,
                  std::make_index_sequence<States + 1>());
    });
  });
}

void run_in_vectors(const SgdStep& step, Operands inputs, Operands arrays) {
  if (arrays.size() == 2) return apply<1>(Sgd{step}, *inputs[0], arrays);
  apply<0>(Sgd{step}, *inputs[0], arrays);
}

void run_in_vectors(const AdamStep& step, Operands inputs, Operands arrays) {
  if (arrays.size() == 4) return apply<3>(Adam{step}, *inputs[0], arrays);
  apply<2>(Adam{step}, *inputs[0], arrays);
}

void run_in_vectors(const RmspropStep& step, Operands inputs, Operands arrays) {
  if (arrays.size() == 4) return apply<3>(Rmsprop{step}, *inputs[0], arrays);
  if (arrays.size() == 3) return apply<2>(Rmsprop{step}, *inputs[0], arrays);
  apply<1>(Rmsprop{step}, *inputs[0], arrays);
}

void run_in_vectors(const AdagradStep& step, Operands inputs, Operands arrays) {
  apply<1>(Adagrad{step}, *inputs[0], arrays);
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
