#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// These draw from the calling thread's current generator.

/// Uniform in [low, high).
Tensor uniform(double low, double high, const Shape& shape, DType dtype = DType::f32);

Tensor normal(double mean, double stddev, const Shape& shape, DType dtype = DType::f32);
/// mean + stddev * noise, broadcast together, so that gradients reach both.
Tensor normal(const Tensor& mean, const Tensor& stddev);

/// 1 with each probability and otherwise 0, in the probabilities' dtype. A draw has no gradient.
Tensor bernoulli(const Tensor& probabilities);

struct MultinomialOptions {
  bool replacement = false;  ///< whether a row may draw one class several times
};

/// [..., classes] to int64 [..., count]: classes drawn in proportion to their weights, which need
/// not add up to 1. Refuses a weight that is negative or not finite, and a row with too few
/// positive ones.
Tensor multinomial(const Tensor& weights, int64_t count, MultinomialOptions options = {});

struct SamplingOptions {
  double temperature = 1;  ///< divides the logits; 0 takes the largest, and draws nothing
  int64_t top_k = 0;       ///< unless 0, only so many of the likeliest classes take part
  /// Of those, only the fewest whose probabilities add up to this share.
  double top_p = 1;
};

/// [..., classes] to int64 [...]: a class for each row of logits, as for a text's next token.
Tensor sample_logits(const Tensor& logits, SamplingOptions options = {});

}  // namespace spool
