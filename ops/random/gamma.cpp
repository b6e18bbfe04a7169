// The Gamma distribution, and those whose draws are made of its.
#include <spool/ops/detail/family.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/elementwise/special.h>
#include <spool/ops/random/continuous.h>
#include <spool/ops/random/random.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/shapes/joins.h>

#include <cfloat>
#include <numbers>
#include <tuple>

namespace spool::distributions {
namespace {

using detail::before, detail::ruled_out;

Tensor polynomial(const Tensor& x, std::initializer_list<double> from_highest) {
  Tensor y;
  for (const double term : from_highest)
    y = y.defined() ? y * x + term : detail::to_tensor(term, x.dtype());
  return y;
}

// The logarithm of a draw at a rate of 1. It rejects nothing, so it is a smooth function of the
// concentration, with derivatives of any order, and its work is fixed.
//
// A draw for a + 1, times U^(1 / a), is one for a. Sixteen such steps lead up to where Cornish and
// Fisher's series gives the quantile of a normal draw to a few parts in a million.
Tensor log_gamma_draw(const Tensor& concentration, const Shape& shape, Device device) {
  constexpr int steps = 16;
  const UseDevice here(device);
  const DType dtype = detail::arithmetic_dtype(concentration.dtype());
  const Tensor a = to(cast(concentration, dtype), device), z = randn(shape, dtype), z2 = square(z),
               u = rsqrt(a + steps);
  Tensor series = z * polynomial(z2, {-3753, -4353, 289517, 289717}) / 146966400;
  series = series * u + polynomial(z2, {12, -243, -923, 1472}) / 204120;
  series = series * u + z * polynomial(z2, {9, 256, -433}) / 38880;
  series = series * u + polynomial(z2, {-3, -7, 16}) / 810;
  series = series * u + z * (z2 - 7) / 36;
  series = series * u + (z2 - 1) / 3;
  const Tensor shrinking =
      log1p(-rand(shape.with_axis(-1, steps), dtype)) / (expand_dims(a, -1) + arange(steps, dtype));
  return log(a + steps) + log1p((series * u + z) * u) + sum(shrinking, -1);
}

// In `dtype`, and kept from rounding to 0, where log_prob() would not be finite.
Tensor positive_in(DType dtype, const Tensor& x) {
  return cast(clamp_min(x, dtype == DType::f64   ? DBL_MIN
                           : dtype == DType::f16 ? 0x1p-14
                                                 : FLT_MIN),
              dtype);
}

// The same, and from rounding to 1.
Tensor share_in(DType dtype, const Tensor& x) {
  const double gap = dtype == DType::f64   ? 0x1p-53
                     : dtype == DType::f32 ? 0x1p-24
                     : dtype == DType::f16 ? 0x1p-11
                                           : 0x1p-8;
  return positive_in(dtype, clamp_max(x, 1 - gap));
}

Tensor log_beta(const Tensor& all) { return sum(lgamma(all), -1) - lgamma(sum(all, -1)); }

// The mean of the logarithm of each share.
Tensor mean_logs(const Tensor& all) { return digamma(all) - digamma(sum(all, -1, true)); }

Tensor dirichlet_entropy(const Tensor& all) {
  return log_beta(all) - sum((all - 1) * mean_logs(all), -1);
}

Tensor dirichlet_divergence(const Tensor& p, const Tensor& q) {
  return log_beta(q) - log_beta(p) + sum((p - q) * mean_logs(p), -1);
}

Tensor side_by_side(const Tensor& a, const Tensor& b) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const Device device = detail::common_device("Beta", a, b);
  return stack({broadcast_to(to(a, device), shape), broadcast_to(to(b, device), shape)}, -1);
}

// `formula` in float64 where there is one. Its lgamma terms are large, and their sum is not.
template <size_t Count>
Tensor widely(std::array<Tensor, Count> all, const auto& formula) {
  DType dtype = all[0].dtype();
  const DType wide = detail::widest_on(detail::common_device("a distribution", all));
  for (Tensor& x : all) dtype = promote(dtype, x.dtype()), x = cast(x, wide);
  return cast(std::apply(formula, all), dtype);
}

using In = const Tensor&;

}  // namespace

Gamma::Gamma(const Operand& concentration, const Operand& rate)
    : Continuous("Gamma", {concentration, rate}) {
  require_positive(0, "Gamma: a concentration is not above 0");
  require_positive(1, "Gamma: a rate is not above 0");
}

Tensor Gamma::rsample(const Shape& draws) const {
  return positive_in(
      dtype(), exp(log_gamma_draw(concentration(), before(draws, batch()), device())) / rate());
}

Tensor Gamma::log_prob(const Tensor& value) const {
  return widely(with<2>(value), [](In x, In a, In rate) {
    return ruled_out((x < 0) | isinf(x), a * log(rate) - lgamma(a) + xlogy(a - 1, x) - rate * x);
  });
}

Tensor Gamma::entropy() const {
  return widely(std::array{concentration(), rate()},
                [](In a, In rate) { return a - log(rate) + lgamma(a) + (1 - a) * digamma(a); });
}

Beta::Beta(const Operand& a, const Operand& b) : Continuous("Beta", {a, b}) {
  require_positive(0, "Beta: an a is not above 0");
  require_positive(1, "Beta: a b is not above 0");
}

Tensor Beta::rsample(const Shape& draws) const {
  const Tensor first = log_gamma_draw(a(), before(draws, batch()), device());
  return share_in(dtype(), sigmoid(first - log_gamma_draw(b(), first.shape(), device())));
}

Tensor Beta::log_prob(const Tensor& value) const {
  return widely(with<2>(value), [](In x, In a, In b) {
    return ruled_out((x < 0) | (x > 1), xlogy(a - 1, x) + xlogy(b - 1, 1 - x) +
                                            (lgamma(a + b) - lgamma(a) - lgamma(b)));
  });
}

Tensor Beta::entropy() const {
  return widely(std::array{side_by_side(a(), b())}, dirichlet_entropy);
}

Dirichlet::Dirichlet(const Tensor& concentration) : Continuous("Dirichlet", {concentration}) {
  if (concentration.rank() == 0 || concentration.size(-1) == 0)
    throw ShapeError("Dirichlet: the concentration {} has no shares", concentration.shape());
  require_positive(0, "Dirichlet: a concentration is not above 0");
}

Tensor Dirichlet::rsample(const Shape& draws) const {
  return share_in(dtype(),
                  softmax(log_gamma_draw(concentration(), before(draws, batch()), device()), -1));
}

Tensor Dirichlet::log_prob(const Tensor& value) const {
  if (value.rank() == 0 || value.size(-1) != batch()[-1])
    throw ShapeError("Dirichlet::log_prob: the value {} does not fit the concentration {}",
                     value.shape(), batch());
  const double rounding = detail::has_16_bits(value) ? 2e-2 : 1e-3;
  return widely(with<1>(value), [&](In x, In all) {
    return ruled_out(any(x < 0, -1) | (abs(sum(x, -1) - 1) > rounding),
                     sum(xlogy(all - 1, x), -1) - log_beta(all));
  });
}

Tensor Dirichlet::entropy() const { return widely(std::array{concentration()}, dirichlet_entropy); }

StudentT::StudentT(const Operand& degrees, const Operand& mean, const Operand& scale)
    : Continuous("StudentT", {degrees, mean, scale}) {
  require_positive(0, "StudentT: a count of degrees is not above 0");
  require_positive(2, "StudentT: a scale is not above 0");
}

Tensor StudentT::rsample(const Shape& draws) const {
  const UseDevice here(device());
  const Tensor half = degrees() / 2,
               spread = log(half) - log_gamma_draw(half, before(draws, batch()), device());
  return mean() + scale() * cast(randn_like(spread) * exp(spread / 2), dtype());
}

Tensor StudentT::log_prob(const Tensor& value) const {
  return widely(with<3>(value), [](In x, In n, In mean, In scale) {
    return lgamma((n + 1) / 2) - lgamma(n / 2) - log(std::numbers::pi * n) / 2 - log(scale) -
           (n + 1) / 2 * log1p(square((x - mean) / scale) / n);
  });
}

Tensor StudentT::entropy() const {
  return widely(std::array{degrees(), broadcast_to(to(scale(), device()), batch())},
                [](In n, In scale) {
                  const Tensor upper = (n + 1) / 2;
                  return log(scale) + upper * (digamma(upper) - digamma(n / 2)) +
                         log(std::numbers::pi * n) / 2 + lgamma(n / 2) - lgamma(upper);
                });
}

Tensor kl_divergence(const Gamma& p, const Gamma& q) {
  return widely(p.beside<2>(q), [](In a, In rate, In other_a, In other_rate) {
    return (a - other_a) * digamma(a) - lgamma(a) + lgamma(other_a) +
           other_a * log(rate / other_rate) + a * (other_rate / rate - 1);
  });
}

Tensor kl_divergence(const Beta& p, const Beta& q) {
  return widely(p.beside<2>(q), [](In a, In b, In other_a, In other_b) {
    const Device device =
        detail::common_device("kl_divergence", std::array{a, b, other_a, other_b});
    return dirichlet_divergence(side_by_side(to(a, device), b),
                                side_by_side(to(other_a, device), other_b));
  });
}

Tensor kl_divergence(const Dirichlet& p, const Dirichlet& q) {
  if (p.concentration().size(-1) != q.concentration().size(-1))
    throw ShapeError("kl_divergence: p has {} shares, but q {}", p.concentration().size(-1),
                     q.concentration().size(-1));
  return widely(p.beside<1>(q), dirichlet_divergence);
}

}  // namespace spool::distributions
