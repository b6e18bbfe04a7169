#include <spool/core/kernels/primitives/scan.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/random/distributions.h>
#include <spool/ops/random/random.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/reducing/sorting.h>
#include <spool/ops/shapes/indexing.h>

#include <cmath>
#include <limits>
#include <numbers>

namespace spool::distributions {
namespace {

const double log_root_two_pi = std::log(2 * std::numbers::pi) / 2;

Shape before(Shape draws, const Shape& batch) {
  for (const int64_t size : batch) draws.push_back(size);
  return draws;
}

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
  detail::refuse_any(!(totals > 0), "Categorical: a row of the logits has a NaN, or is all -inf");

  const Tensor points = rand(totals.shape().with_size(-1, draws.numel()), wide) * totals;
  const Tensor classes = searchsorted(ends, points, {.right = true});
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
  detail::refuse_any(isnan(logits_), "Bernoulli: a logit is NaN");
  const UseDevice here(logits_.device());
  const Tensor points = rand(before(draws, logits_.shape()), detail::widest_on(logits_.device()));
  return cast(points < sigmoid(logits_.detach()), logits_.dtype());
}

Tensor Bernoulli::log_prob(const Tensor& value) const {
  const Shape shape =
      detail::broadcast_shapes("Bernoulli::log_prob", logits_.shape(), value.shape());
  detail::refuse_any(not_equal(value, 0) & not_equal(value, 1),
                     "Bernoulli::log_prob: a value is neither 0 nor 1");
  return log_sigmoid(where(broadcast_to(equal(value, 1), shape), logits_, -logits_));
}

Tensor Bernoulli::entropy() const {
  return -divergence_terms(log_sigmoid(logits_)) - divergence_terms(log_sigmoid(-logits_));
}

Normal::Normal(Tensor mean, Tensor stddev) : mean_(std::move(mean)), stddev_(std::move(stddev)) {
  detail::require_floating("Normal", mean_);
  detail::require_floating("Normal", stddev_);
  shape_ = detail::broadcast_shapes("Normal", mean_.shape(), stddev_.shape());
  detail::refuse_any(!(stddev_ > 0), "Normal: a stddev is not above 0");
}

Tensor Normal::sample(const Shape& draws) const {
  const NoGrad untracked;
  return rsample(draws);
}

Tensor Normal::rsample(const Shape& draws) const {
  const UseDevice here(detail::common_device("Normal", mean_, stddev_));
  return mean_ + stddev_ * randn(before(draws, shape_), promote(mean_.dtype(), stddev_.dtype()));
}

Tensor Normal::log_prob(const Tensor& value) const {
  return -0.5 * square((value - mean_) / stddev_) - (log(stddev_) + log_root_two_pi);
}

Tensor Normal::entropy() const {
  return broadcast_to(log(stddev_), shape_) + (0.5 + log_root_two_pi);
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

Tensor kl_divergence(const Normal& p, const Normal& q) {
  const Tensor ratio = p.stddev() / q.stddev();
  return (square(ratio) + square((p.mean() - q.mean()) / q.stddev()) - 1) / 2 - log(ratio);
}

}  // namespace spool::distributions
