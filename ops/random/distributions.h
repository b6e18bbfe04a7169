#pragma once

#include <spool/autograd/tensor.h>

/// Each object holds a batch of distributions. sample() draws from the current generator, off the
/// tape, and puts the axes of `draws` before the batch's. The values of log_prob() broadcast with
/// the batch. Nothing here reads a value on the host, so all of it can be compiled.
namespace spool::distributions {

/// Over the classes on the last axis.
class Categorical {
 public:
  /// Logits need not be normalized, and -inf rules a class out.
  explicit Categorical(Tensor logits);

  /// int64. Refuses a row that has a NaN, or no possible class.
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

class Normal {
 public:
  /// They broadcast together. Refuses a stddev that is not above 0.
  Normal(Tensor mean, Tensor stddev);

  Tensor sample(const Shape& draws = {}) const;
  /// mean + stddev * noise, on the tape.
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

  const Tensor& mean() const { return mean_; }
  const Tensor& stddev() const { return stddev_; }

 private:
  Tensor mean_;
  Tensor stddev_;
  Shape shape_;
};

/// The mean of log(p / q) under p, for each of the batch.
Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Normal& p, const Normal& q);

}  // namespace spool::distributions
