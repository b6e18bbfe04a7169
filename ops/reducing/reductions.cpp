#include <spool/core/kernels/fast_paths/squares.h>
#include <spool/ops/reducing/detail/reducing.h>

#include <bit>
#include <cmath>

namespace spool {
namespace {

using detail::Reducing;
using detail::require_floating;
using kernels::Reducer;

struct Sum final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return "Sum"; }

  Tensor forward(Inputs in) override {
    return finish(collapse(Reducer::sum, in[0].array()), in[0]);
  }

  Gradients backward(const Tensor& grad) override {
    return {broadcast_to(restore(grad), input_shape(0))};
  }
};

struct Mean final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return "Mean"; }

  Tensor forward(Inputs in) override {
    return finish(collapse(Reducer::sum, in[0].array()), in[0]) / count(in[0].shape());
  }

  Gradients backward(const Tensor& grad) override {
    return {broadcast_to(restore(grad) / count(input_shape(0)), input_shape(0))};
  }
};

struct Prod final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return "Prod"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    return finish(collapse(Reducer::product, in[0].array()), in[0]);
  }

  // Each element's derivative is the product of the others. The zeros among those cannot be divided
  // out, so they are a factor of their own, in which a lone zero stays on the tape. The
  // whole product may be out of range where the others' is not, so it is taken in float64.
  Gradients backward(const Tensor& grad) override {
    const Tensor x = cast(saved(0), detail::widest_on(grad.device()));
    const Tensor is_zero = equal(x, 0);
    const Tensor nonzero = where(is_zero, 1, x);
    const Tensor zero = where(is_zero, x, 0);
    const Tensor other_zeros = total(is_zero) - is_zero;
    const Tensor zero_factor =
        where(equal(other_zeros, 0), 1, where(equal(other_zeros, 1), total(zero) - zero, 0));
    std::vector<int> axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axes_.contains(axis)) axes.push_back(axis);
    }
    const Tensor others =
        detail::weigh(prod(nonzero, axes, true) / nonzero, cast(zero_factor, x.dtype()));
    return {cast(restore(grad) * others, grad.dtype())};
  }
};

template <Reducer Kind>
struct Extreme final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return Kind == Reducer::max ? "Max" : "Min"; }

  Tensor forward(Inputs in) override {
    Tensor y = finish(collapse(Kind, in[0].array()), in[0]);
    save_constant(in[0]);
    save_constant(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor x = saved(0);
    const Tensor chosen = logical_or(equal(x, restore(saved(1))), isnan(x));
    return {where(chosen, restore(grad) / total(chosen), 0)};
  }
};

struct Norm final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return "Norm"; }

  Tensor forward(Inputs in) override {
    const auto [squares, unit] = kernels::sum_squares(in[0].array(), collapsed_, collapsed_);
    Tensor y =
        finish(kernels::map(Formula::multiply, kernels::map(Formula::sqrt, squares), unit), in[0]);
    save(in[0]);
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(1);
    const Tensor at_zero = equal(y, 0);
    return {saved(0) / restore(where(at_zero, 1, y)) * restore(where(at_zero, 0, grad))};
  }
};

template <class Op>
Tensor reduce(std::string_view op, const Tensor& x, const Axes& axes, bool keepdims) {
  return perform<Op>({x}, op, x.shape(), axes, keepdims);
}

Tensor widened(const Tensor& x) { return is_floating(x.dtype()) ? x : cast(x, DType::i64); }

Tensor require_elements(std::string_view op, const Tensor& x, const Axes& axes) {
  const detail::AxisSet reduced(op, axes, std::max(x.rank(), 1));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced.contains(axis) && x.size(axis) == 0) {
      throw ShapeError("{}: axis {} of {} is empty, so it has no extreme", op, axis, x.shape());
    }
  }
  return x;
}

Tensor find_extreme(std::string_view op, Reducer kind, const Tensor& x, int axis, bool keepdims) {
  if (transcribing()) {
    return transcribe(op, {x}, {axis, keepdims},
                      [&] { return find_extreme(op, kind, x, axis, keepdims); });
  }
  require_elements(op, x, axis);
  if (x.rank() == 0) return Tensor(kernels::full({}, 0, DType::i64, x.device()));
  axis = detail::resolve_axis(op, axis, x.rank());
  const Array indices = kernels::find_extreme(kind, x.array(), axis);
  return Tensor(keepdims ? indices.expand_dims(axis) : indices, detail::lod_if(axis != 0, x));
}

// x less its mean, and the divisor of their squares. The mean is taken off twice, since its
// rounding can be larger than the deviations. They do not depend on the first, which needs no
// gradient.
std::pair<Tensor, int64_t> deviations(std::string_view op, const Tensor& x, const Axes& axes,
                                      int64_t correction) {
  require_floating(op, x);
  const Tensor centre = reduce<Mean>(op, Tensor(x.array()), axes, true);
  const Tensor rough = x - centre;
  const int64_t count = x.numel() / std::max<int64_t>(centre.numel(), 1);
  return {rough - reduce<Mean>(op, rough, axes, true), std::max<int64_t>(count - correction, 0)};
}

Axes all_axes(const Tensor& x) { return Axes::all(x.rank()); }

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce<Sum>("sum", widened(x), axes, keepdims);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce<Prod>("prod", widened(x), axes, keepdims);
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce<Extreme<Reducer::max>>("max", require_elements("max", x, axes), axes, keepdims);
}

Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce<Extreme<Reducer::min>>("min", require_elements("min", x, axes), axes, keepdims);
}

Tensor argmax(const Tensor& x, int axis, bool keepdims) {
  return find_extreme("argmax", Reducer::max, x, axis, keepdims);
}

Tensor argmin(const Tensor& x, int axis, bool keepdims) {
  return find_extreme("argmin", Reducer::min, x, axis, keepdims);
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce<Extreme<Reducer::max>>("any", cast(x, DType::boolean), axes, keepdims);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce<Extreme<Reducer::min>>("all", cast(x, DType::boolean), axes, keepdims);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  require_floating("mean", x);
  return reduce<Mean>("mean", x, axes, keepdims);
}

// A power of two out of the divisor goes into each term, so the sum overflows no sooner than var.
Tensor var(const Tensor& x, const Axes& axes, bool keepdims, int64_t correction) {
  if (detail::has_16_bits(x)) {
    return detail::in_float32(
        x, [&](const Tensor& wide) { return var(wide, axes, keepdims, correction); });
  }
  if (transcribing()) {
    return transcribe("var", {x}, {correction, keepdims, axes},
                      [&] { return var(x, axes, keepdims, correction); });
  }
  const auto [deviation, divisor] = deviations("var", x, axes, correction);
  const double share = 1 / static_cast<double>(std::bit_ceil(static_cast<uint64_t>(divisor)));
  return sum(deviation * share * deviation, axes, keepdims) /
         (static_cast<double>(divisor) * share);
}

// As a norm, whose gradient is zero and not NaN where all the values are equal.
Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, int64_t correction) {
  if (detail::has_16_bits(x)) {
    return detail::in_float32(
        x, [&](const Tensor& wide) { return stddev(wide, axes, keepdims, correction); });
  }
  const auto [deviation, divisor] = deviations("stddev", x, axes, correction);
  return norm(deviation, axes, keepdims) / std::sqrt(divisor);
}

Tensor norm(const Tensor& x, const Axes& axes, bool keepdims) {
  require_floating("norm", x);
  return reduce<Norm>("norm", x, axes, keepdims);
}

Tensor sum(const Tensor& x) { return sum(x, all_axes(x)); }
Tensor prod(const Tensor& x) { return prod(x, all_axes(x)); }
Tensor max(const Tensor& x) { return max(x, all_axes(x)); }
Tensor min(const Tensor& x) { return min(x, all_axes(x)); }
Tensor argmax(const Tensor& x) { return argmax(flatten(x.detach()), 0); }
Tensor argmin(const Tensor& x) { return argmin(flatten(x.detach()), 0); }
Tensor any(const Tensor& x) { return any(x, all_axes(x)); }
Tensor all(const Tensor& x) { return all(x, all_axes(x)); }
Tensor mean(const Tensor& x) { return mean(x, all_axes(x)); }
Tensor var(const Tensor& x) { return var(x, all_axes(x)); }
Tensor stddev(const Tensor& x) { return stddev(x, all_axes(x)); }
Tensor norm(const Tensor& x) { return norm(x, all_axes(x)); }

detail::Entries detail::reduction_ops() {
  return {
      {"Max", "g goes to the largest element, in equal shares in a tie", reduction_samples(max)},
      {"Mean", "dx = broadcast_to(g / count, x)", reduction_samples(mean)},
      {"Min", "g goes to the smallest element, in equal shares in a tie", reduction_samples(min)},
      {"Norm", "dx = g * x / y, and 0 where y = 0", reduction_samples(norm)},
      {"Prod", "dx = g * the product of the other elements", reduction_samples(prod)},
      {"Sum", "dx = broadcast_to(g, x)", reduction_samples(sum)},
  };
}

}  // namespace spool
