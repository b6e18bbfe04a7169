#include <spool/ops/detail/family.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/linalg/distances.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/shapes/joins.h>

#include <cmath>

namespace spool {
namespace {

// x^power, with no gradient where x is not above 0.
Tensor positive_power(const Tensor& x, double power) {
  const Tensor at_zero = x <= 0;
  const Tensor safe = where(at_zero, 1, x);
  return where(at_zero, std::pow(0.0, power), power == 0.5 ? sqrt(safe) : pow(safe, power));
}

Tensor direction_of(const Tensor& x, int axis, double least) {
  return x / clamp_min(norm(x, axis, true), least);
}

// |a - b|^2 = [-2 a, |a|^2, 1] . [b, 1, |b|^2]. The squares are taken smaller by their rounding
// error, so that equal rows never come out apart.
Tensor squared_distances(const Tensor& a, const Tensor& b) {
  const double epsilon = a.dtype() == DType::f64 ? 0x1p-52 : 0x1p-23;
  const double shrunk = 1 - 4 * epsilon * std::sqrt(static_cast<double>(a.size(-1)));
  const auto squares = [&](const Tensor& x) { return sum(x * x, -1, true) * shrunk; };
  return matmul(concat({-2 * a, pad(squares(a), -1, 0, 1, 1)}, -1),
                transpose(concat({b, pad(squares(b), -1, 1, 0, 1)}, -1), -1, -2));
}

Inputs rows_to_compare(std::string_view op, const Tensor& a, const Tensor& b) {
  Inputs in = detail::promote_all(op, {a, b});
  detail::require_floating(op, in[0]);
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-1)) {
    throw ShapeError("{}: the tensors are {} and {}, not [..., m, width] and [..., n, width]", op,
                     a.shape(), b.shape());
  }
  detail::broadcast_shapes(op, a.shape().between(0, a.rank() - 2),
                           b.shape().between(0, b.rank() - 2));
  return in;
}

bool are_few(const Inputs& in) { return std::max(in[0].size(-2), in[1].size(-2)) <= 25; }
Tensor differences(const Inputs& in) { return expand_dims(in[0], -2) - expand_dims(in[1], -3); }

class Distances final : public BroadcastOperator {
 public:
  std::string_view name() const override { return "Distances"; }

  Tensor forward(Inputs in) override {
    const DType wide = detail::widest_on(in[0].device());
    const Tensor squares = squared_distances(cast(in[0], wide), cast(in[1], wide));
    Tensor y = sqrt(relu(cast(squares, in[0].dtype())));
    save(in[0]);
    save(in[1]);
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor a = saved(0);
    const Tensor b = saved(1);
    const Tensor y = saved(2);
    const Tensor pulls =
        is_grad_enabled()
            ? grad * positive_inverse(y)
            : Tensor(kernels::map(Formula::divide_or_zero, grad.array(), y.array()), y.lod());
    const auto on_rows = [](const Tensor& own, const Tensor& other, const Tensor& weights) {
      return own * sum(weights, -1, true) - matmul(weights, other);
    };
    return {unbroadcast(0, [&] { return on_rows(a, b, pulls); }),
            unbroadcast(1, [&] { return on_rows(b, a, transpose(pulls, -1, -2)); })};
  }

 private:
  static Tensor positive_inverse(const Tensor& y) { return (y > 0) / where(y > 0, y, 1); }
};

}  // namespace

Tensor p_norm(const Tensor& x, double p, const Axes& axes, bool keepdims) {
  if (detail::has_16_bits(x)) {
    return detail::in_float32(x,
                              [&](const Tensor& wide) { return p_norm(wide, p, axes, keepdims); });
  }
  detail::require_floating("p_norm", x);
  if (std::isnan(p)) throw ValueError("p_norm: p is NaN");
  const detail::AxisSet reduced("p_norm", axes, std::max(x.rank(), 1));
  if (p == 2) return norm(x, axes, keepdims);
  if (p == 0) return cast(sum(not_equal(x, 0), axes, keepdims), x.dtype());
  const Tensor size = abs(x);
  if (p == 1 || (p > 0 && x.numel() == 0)) return sum(size, axes, keepdims);
  if (std::isinf(p)) return p > 0 ? max(size, axes, keepdims) : min(size, axes, keepdims);

  const Tensor extreme = p > 0 ? max(size.detach(), axes, true) : min(size.detach(), axes, true);
  const Tensor unit = where((extreme > 0) & isfinite(extreme), extreme, 1);
  const Tensor terms = p > 1 ? pow(size / unit, p) : positive_power(size / unit, p);
  const Tensor total = sum(terms, axes, keepdims);
  return positive_power(total, 1 / p) * reshape(unit, total.shape());
}

Tensor normalize(const Tensor& x, int axis) {
  if (detail::has_16_bits(x)) {
    return detail::in_float32(x, [&](const Tensor& wide) { return normalize(wide, axis); });
  }
  detail::require_floating("normalize", x);
  return direction_of(x, detail::resolve_axis("normalize", axis, std::max(x.rank(), 1)), 1e-12);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int axis) {
  constexpr std::string_view op = "cosine_similarity";
  const Inputs in = detail::promote_all(op, {a, b});
  detail::require_floating(op, in[0]);
  if (detail::has_16_bits(in[0]))
    return detail::in_float32(in[0],
                              [&](const Tensor& wide) { return cosine_similarity(wide, b, axis); });
  const Shape shape = detail::broadcast_shapes(op, a.shape(), b.shape());
  axis = detail::resolve_axis(op, axis, shape.rank());
  const auto direction = [&](const Tensor& x) {
    const Shape own = detail::pad_to_rank(x.shape(), shape.rank()).with_size(axis, shape[axis]);
    return direction_of(own == x.shape() ? x : broadcast_to(x, own), axis, 1e-8);
  };
  return sum(direction(in[0]) * direction(in[1]), axis);
}

Tensor cdist(const Tensor& a, const Tensor& b) {
  const Inputs in = rows_to_compare("cdist", a, b);
  return are_few(in) ? norm(differences(in), -1) : perform<Distances>(in);
}

Tensor squared_cdist(const Tensor& a, const Tensor& b) {
  const Inputs in = rows_to_compare("squared_cdist", a, b);
  if (are_few(in)) return sum(square(differences(in)), -1);
  const DType wide = detail::widest_on(in[0].device());
  const Tensor squares = squared_distances(cast(in[0], wide), cast(in[1], wide));
  // What rounding took below 0 is put back, without a kink.
  return cast(squares + relu(-squares.detach()), in[0].dtype());
}

detail::Entries detail::distance_ops() {
  return {{"Distances",
           "da = a * sum(w) - w @ b, and db likewise, with w = g / y",
           {{cdist, {{2, 2, 2}, {26, 2}}}, {cdist, {{26, 2}, {0, 2}}}}}};
}

}  // namespace spool
