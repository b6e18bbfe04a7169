#pragma once

#include <spool/ops/random/parameters.h>

/// Each object holds a batch of distributions. sample() draws from the current generator, off the
/// tape, and puts the axes of `draws` before the batch's. The values of log_prob() broadcast with
/// the batch. Nothing here reads a value on the host, so all of it can be compiled.
///
/// A parameter outside its range is a ValueError. Under vmap it gives NaN for its own sample
/// instead, so that one bad chain stops no other.
namespace spool::distributions {

/// Over the classes on the last axis.
class Categorical {
 public:
  /// Logits need not be normalized, and -inf rules a class out.
  explicit Categorical(Tensor logits);

  /// int64. Refuses a row that has a NaN, or no possible class. Under vmap that draws class 0.
  Tensor sample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

  /// The normalized logits.
  const Tensor& log_probabilities() const { return log_probabilities_; }

 private:
  Tensor log_probabilities_;
};

/// 1 with the probability sigmoid(logits), and otherwise 0.
class Bernoulli {
 public:
  explicit Bernoulli(Tensor logits);

  /// In the logits' dtype. Refuses a NaN.
  Tensor sample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

  const Tensor& logits() const { return logits_; }

 private:
  Tensor logits_;
};

/// Counts, as floating numbers.
class Poisson : public detail::Parameters {
 public:
  /// Refuses a rate that is negative.
  explicit Poisson(const Operand& rate);

  Tensor sample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;

  const Tensor& rate() const { return parameter(0); }
};

/// The mean of log(p / q) under p, for each of the batch.
Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Poisson& p, const Poisson& q);

}  // namespace spool::distributions
