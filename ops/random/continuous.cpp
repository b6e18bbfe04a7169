// The normal distribution, and the others that are a simple function of one draw.
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/linalg/detail/matrices.h>
#include <spool/ops/random/continuous.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/triangles.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <tuple>

namespace spool::distributions {
namespace {

using detail::before, detail::ruled_out;

const double log_root_two_pi = std::log(2 * std::numbers::pi) / 2;

Tensor normal_log_prob(const Tensor& x, const Tensor& mean, const Tensor& stddev) {
  return -0.5 * square((x - mean) / stddev) - (log(stddev) + log_root_two_pi);
}

Tensor normal_divergence(const std::array<Tensor, 4>& both) {
  const auto& [mean, stddev, other_mean, other_stddev] = both;
  const Tensor ratio = stddev / other_stddev;
  return (square(ratio) + square((mean - other_mean) / other_stddev) - 1) / 2 - log(ratio);
}

Tensor exponential_noise(const Shape& shape, DType dtype) {
  return cast(-log1p(-rand(shape, detail::arithmetic_dtype(dtype))), dtype);
}

Tensor half_log_determinant(const Tensor& lower) { return sum(log(diagonal(lower)), -1); }

// The squared length of lower^-1 x, for each vector x.
Tensor squared_distance(const Tensor& lower, const Tensor& x) {
  if (lower.rank() > 2 || x.rank() == 1) {
    Tensor columns = expand_dims(x, -1);
    while (columns.rank() < lower.rank()) columns = expand_dims(columns, 0);
    return sum(square(solve_triangular(lower, columns)), {-2, -1});
  }
  const Tensor lengths = sum(square(solve_triangular(lower, transpose(flatten(x, 0, -2)))), 0);
  return as_result(reshape(lengths, x.shape().without_axis(-1)));
}

}  // namespace

Normal::Normal(const Operand& mean, const Operand& stddev) : Continuous("Normal", {mean, stddev}) {
  require_positive(1, "Normal: a stddev is not above 0");
}

Tensor Normal::rsample(const Shape& draws) const {
  const UseDevice here(device());
  return mean() + stddev() * randn(before(draws, batch()), dtype());
}

Tensor Normal::log_prob(const Tensor& value) const {
  return std::apply(normal_log_prob, with<2>(value));
}

Tensor Normal::entropy() const {
  return broadcast_to(log(stddev()), batch()) + (0.5 + log_root_two_pi);
}

LogNormal::LogNormal(const Operand& mean, const Operand& stddev)
    : Continuous("LogNormal", {mean, stddev}) {
  require_positive(1, "LogNormal: a stddev is not above 0");
}

Tensor LogNormal::rsample(const Shape& draws) const {
  const UseDevice here(device());
  return exp(mean() + stddev() * randn(before(draws, batch()), dtype()));
}

Tensor LogNormal::log_prob(const Tensor& value) const {
  const auto [x, mean, stddev] = with<2>(value);
  const Tensor y = log(where(x <= 0, 1, x));
  return ruled_out(x <= 0, normal_log_prob(y, mean, stddev) - y);
}

Tensor LogNormal::entropy() const { return mean() + log(stddev()) + (0.5 + log_root_two_pi); }

Uniform::Uniform(const Operand& low, const Operand& high) : Continuous("Uniform", {low, high}) {
  require(high.is_tensor() ? 1 : 0, this->low() < this->high(),
          "Uniform: a low is not below its high");
}

Tensor Uniform::rsample(const Shape& draws) const {
  const UseDevice here(device());
  const Tensor x = low() + (high() - low()) * rand(before(draws, batch()), dtype());
  return where(x >= high(), low(), x);  // as rounding can make it
}

Tensor Uniform::log_prob(const Tensor& value) const {
  const auto [x, low, high] = with<2>(value);
  return ruled_out((x < low) | (x >= high), where(isnan(x), x, -log(high - low)));
}

Tensor Uniform::entropy() const { return log(high() - low()); }

Exponential::Exponential(const Operand& rate) : Continuous("Exponential", {rate}) {
  require_positive(0, "Exponential: a rate is not above 0");
}

Tensor Exponential::rsample(const Shape& draws) const {
  const UseDevice here(device());
  return exponential_noise(before(draws, batch()), dtype()) / rate();
}

Tensor Exponential::log_prob(const Tensor& value) const {
  const auto [x, rate] = with<1>(value);
  return ruled_out(x < 0, log(rate) - rate * x);
}

Tensor Exponential::entropy() const { return 1 - log(rate()); }

Laplace::Laplace(const Operand& mean, const Operand& scale) : Continuous("Laplace", {mean, scale}) {
  require_positive(1, "Laplace: a scale is not above 0");
}

Tensor Laplace::rsample(const Shape& draws) const {
  const UseDevice here(device());
  const Tensor size = exponential_noise(before(draws, batch()), dtype());
  return mean() + scale() * where(rand_like(size) < 0.5, size, -size);
}

Tensor Laplace::log_prob(const Tensor& value) const {
  const auto [x, mean, scale] = with<2>(value);
  return -abs(x - mean) / scale - log(2 * scale);
}

Tensor Laplace::entropy() const { return broadcast_to(log(2 * scale()), batch()) + 1; }

MultivariateNormal::MultivariateNormal(const Operand& mean, const Tensor& lower)
    : lower_(tril(detail::checked_square("MultivariateNormal", lower))) {
  detail::require_defined("MultivariateNormal", mean);
  const Tensor centre = detail::to_tensor(mean, detail::common_dtype(mean, lower));
  if (centre.rank() > 0 && centre.size(-1) != lower.size(-1))
    throw ShapeError("MultivariateNormal: the mean {} does not fit the factor {}", centre.shape(),
                     lower.shape());
  mean_ = broadcast_to(to(centre, detail::common_device("MultivariateNormal", centre, lower)),
                       detail::broadcast_shapes("MultivariateNormal", centre.shape(),
                                                lower.shape().without_axis(-1)));
  lower_ = detail::checked_where(expand_dims(diagonal(lower) > 0, -1), lower_,
                                 "MultivariateNormal: the factor's diagonal is not all above 0");
}

Tensor MultivariateNormal::sample(const Shape& draws) const {
  const NoGrad untracked;
  return rsample(draws);
}

Tensor MultivariateNormal::rsample(const Shape& draws) const {
  const UseDevice here(lower_.device());
  const Tensor noise = randn(before(draws, mean_.shape()), mean_.dtype());
  if (lower_.rank() == 2) return mean_ + linear(noise, lower_);
  return mean_ + squeeze(matmul(lower_, expand_dims(noise, -1)), -1);
}

Tensor MultivariateNormal::log_prob(const Tensor& value) const {
  if (value.rank() == 0 || value.size(-1) != mean_.size(-1))
    throw ShapeError("MultivariateNormal::log_prob: the value {} does not fit the mean {}",
                     value.shape(), mean_.shape());
  return -0.5 * squared_distance(lower_, value - mean_) - half_log_determinant(lower_) -
         static_cast<double>(mean_.size(-1)) * log_root_two_pi;
}

Tensor MultivariateNormal::entropy() const {
  return broadcast_to(half_log_determinant(lower_), mean_.shape().without_axis(-1)) +
         static_cast<double>(mean_.size(-1)) * (0.5 + log_root_two_pi);
}

Tensor kl_divergence(const Normal& p, const Normal& q) { return normal_divergence(p.beside<2>(q)); }
Tensor kl_divergence(const LogNormal& p, const LogNormal& q) {
  return normal_divergence(p.beside<2>(q));
}

Tensor kl_divergence(const Uniform& p, const Uniform& q) {
  const auto [low, high, other_low, other_high] = p.beside<2>(q);
  return where((low < other_low) | (high > other_high), std::numeric_limits<double>::infinity(),
               log((other_high - other_low) / (high - low)));
}

Tensor kl_divergence(const Exponential& p, const Exponential& q) {
  const auto [rate, other_rate] = p.beside<1>(q);
  return other_rate / rate - log(other_rate / rate) - 1;
}

Tensor kl_divergence(const Laplace& p, const Laplace& q) {
  const auto [mean, scale, other_mean, other_scale] = p.beside<2>(q);
  const Tensor gap = abs(mean - other_mean);
  return (gap + scale * exp(-gap / scale)) / other_scale - log(scale / other_scale) - 1;
}

Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q) {
  const int64_t size = p.mean().size(-1);
  if (size != q.mean().size(-1))
    throw ShapeError("kl_divergence: p has vectors of {}, but q of {}", size, q.mean().size(-1));
  Tensor columns = p.lower();
  while (columns.rank() < q.lower().rank()) columns = expand_dims(columns, 0);
  const Tensor spread = sum(square(solve_triangular(q.lower(), columns)), {-2, -1});
  return (spread + squared_distance(q.lower(), p.mean() - q.mean()) - size) / 2 +
         half_log_determinant(q.lower()) - half_log_determinant(p.lower());
}

}  // namespace spool::distributions
