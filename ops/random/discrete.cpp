#include <spool/core/kernels/primitives/scan.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/elementwise/special.h>
#include <spool/ops/random/discrete.h>
#include <spool/ops/random/random.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/reducing/sorting.h>
#include <spool/ops/shapes/indexing.h>

#include <limits>

namespace spool::distributions {
namespace {

using detail::before;

// p * log(p / q), from the logarithms, or without q p * log(p). Where p is 0, so are it and its
// gradient.
Tensor divergence_terms(const Tensor& log_p, const Tensor& log_q = {}) {
  const Tensor impossible = equal(log_p, -std::numeric_limits<double>::infinity());
  const Tensor own = where(impossible, 0, log_p);
  return exp(log_p) * (log_q.defined() ? own - where(impossible, 0, log_q) : own);
}

}  // namespace

Categorical::Categorical(Tensor logits) : log_probabilities_(std::move(logits)) {
  detail::require_floating("Categorical", log_probabilities_);
  if (log_probabilities_.rank() == 0 || log_probabilities_.size(-1) == 0)
    throw ShapeError("Categorical: the logits {} have no classes", log_probabilities_.shape());
  log_probabilities_ = log_softmax(log_probabilities_, -1);
}

// Each draw is a point on a line, on which each class takes up its probability.
Tensor Categorical::sample(const Shape& draws) const {
  const Tensor weights = exp(log_probabilities_.detach());
  const UseDevice here(weights.device());
  const DType wide = detail::widest_on(weights.device());
  const Tensor ends(kernels::running_sum(weights.array(), weights.rank() - 1, false, wide));
  const Tensor totals = slice(ends, -1, -1, ends.size(-1));
  if (!detail::is_mapping)
    detail::refuse_any(!(totals > 0), "Categorical: a row of the logits has a NaN, or is all -inf");

  const Tensor points = rand(totals.shape().with_size(-1, draws.numel()), wide) * totals;
  Tensor classes = searchsorted(ends, points, {.right = true});
  if (detail::is_mapping) classes = where(totals > 0, classes, 0);
  const Shape batch = weights.shape().without_axis(-1);
  const Array by_draw =
      kernels::reshape(classes.array(), {batch.numel(), draws.numel()}).transpose(0, 1);
  return Tensor(kernels::reshape(by_draw, before(draws, batch)),
                detail::lod_if(draws.empty() && !batch.empty(), weights));
}

Tensor Categorical::log_prob(const Tensor& value) const {
  const Shape& shape = log_probabilities_.shape();
  const Shape batch =
      detail::broadcast_shapes("Categorical::log_prob", shape.without_axis(-1), value.shape());
  const Tensor classes =
      detail::checked_indices("Categorical::log_prob", value, shape, shape.rank() - 1);
  const Tensor rows = broadcast_to(log_probabilities_, batch.with_axis(-1, shape[-1]));
  return as_result(squeeze(gather(rows, -1, expand_dims(broadcast_to(classes, batch), -1)), -1));
}

Tensor Categorical::entropy() const { return -sum(divergence_terms(log_probabilities_), -1); }

Bernoulli::Bernoulli(Tensor logits) : logits_(std::move(logits)) {
  detail::require_floating("Bernoulli", logits_);
}

Tensor Bernoulli::sample(const Shape& draws) const {
  const UseDevice here(logits_.device());
  const Tensor points = rand(before(draws, logits_.shape()), detail::widest_on(logits_.device()));
  return detail::checked_where(!isnan(logits_),
                               cast(points < sigmoid(logits_.detach()), logits_.dtype()),
                               "Bernoulli: a logit is NaN");
}

Tensor Bernoulli::log_prob(const Tensor& value) const {
  const Shape shape =
      detail::broadcast_shapes("Bernoulli::log_prob", logits_.shape(), value.shape());
  return detail::checked_where(
      equal(value, 0) | equal(value, 1),
      log_sigmoid(where(broadcast_to(equal(value, 1), shape), logits_, -logits_)),
      "Bernoulli::log_prob: a value is neither 0 nor 1");
}

Tensor Bernoulli::entropy() const {
  return -divergence_terms(log_sigmoid(logits_)) - divergence_terms(log_sigmoid(-logits_));
}

Poisson::Poisson(const Operand& rate) : Parameters("Poisson", {rate}) {
  require(0, this->rate() >= 0, "Poisson: a rate is negative or NaN");
}

// The inverse of the distribution function, with the same work for any rate. Below 24 its terms are
// added up. From there on Giles's expansion is off by less than 1e-5 in probability.
Tensor Poisson::sample(const Shape& draws) const {
  const UseDevice here(device());
  const DType wide = detail::widest_on(device());
  const Tensor mean = cast(rate().detach(), wide), point = rand(before(draws, batch()), wide);
  Tensor term = exp(-mean), total = term, count = zeros_like(point);
  for (int k = 1; k < 76; ++k) {
    count = count + ((point > total) & (term > 1e-17 * total));
    term = term * mean / k;
    total = total + term;
  }
  const Tensor w = randn(point.shape(), wide), w2 = square(w), root = sqrt(mean);
  const Tensor large = mean + root * w + (w2 + 2) * (1.0 / 6 - w / (72 * root)) +
                       (w2 * (w2 / 270 + 7.0 / 810) - 8.0 / 405) / mean;
  return cast(where(mean < 24, count, clamp_min(floor(large), 0)), dtype());
}

Tensor Poisson::log_prob(const Tensor& value) const {
  const auto [x, mean] = with<1>(value);
  // The three terms are large and their sum is not.
  const DType wide = detail::widest_on(detail::common_device("Poisson::log_prob", x, mean));
  const Tensor k = cast(x, wide), m = cast(mean, wide);
  return detail::ruled_out((x < 0) | (x > floor(x)),
                           cast(xlogy(k, m) - m - lgamma(k + 1), detail::common_dtype(x, mean)));
}

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  const Tensor& log_p = p.log_probabilities();
  const Tensor& log_q = q.log_probabilities();
  if (log_p.size(-1) != log_q.size(-1))
    throw ShapeError("kl_divergence: p has {} classes, but q {}", log_p.size(-1), log_q.size(-1));
  return sum(divergence_terms(log_p, log_q), -1);
}

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q) {
  return divergence_terms(log_sigmoid(p.logits()), log_sigmoid(q.logits())) +
         divergence_terms(log_sigmoid(-p.logits()), log_sigmoid(-q.logits()));
}

Tensor kl_divergence(const Poisson& p, const Poisson& q) {
  const auto [a, b] = p.beside<1>(q);
  return xlogy(a, a) - xlogy(a, b) + b - a;
}

}  // namespace spool::distributions
