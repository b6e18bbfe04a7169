#pragma once

#include <spool/autograd/guards.h>
#include <spool/ops/random/parameters.h>

namespace spool::detail {

template <class Kind>
class Continuous : public Parameters {
 public:
  /// The same as rsample(), off the tape.
  Tensor sample(const Shape& draws = {}) const {
    const NoGrad untracked;
    return static_cast<const Kind&>(*this).rsample(draws);
  }

 private:
  friend Kind;
  Continuous(std::string_view name, std::initializer_list<Operand> given)
      : Parameters(name, given) {}
};

}  // namespace spool::detail

// Each parameter is a floating tensor or a number, and they broadcast together. All but a mean and
// a bound must be above 0. rsample() draws on the tape, so gradients reach the parameters.
// log_prob() is -inf for a value that cannot occur.
namespace spool::distributions {

struct Normal : detail::Continuous<Normal> {
  Normal(const Operand& mean, const Operand& stddev);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& mean() const { return parameter(0); }
  const Tensor& stddev() const { return parameter(1); }
};

/// The exponential of a Normal with these parameters.
struct LogNormal : detail::Continuous<LogNormal> {
  LogNormal(const Operand& mean, const Operand& stddev);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& mean() const { return parameter(0); }
  const Tensor& stddev() const { return parameter(1); }
};

/// From `low` up to `high`.
struct Uniform : detail::Continuous<Uniform> {
  Uniform(const Operand& low, const Operand& high);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& low() const { return parameter(0); }
  const Tensor& high() const { return parameter(1); }
};

struct Exponential : detail::Continuous<Exponential> {
  explicit Exponential(const Operand& rate);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& rate() const { return parameter(0); }
};

struct Laplace : detail::Continuous<Laplace> {
  Laplace(const Operand& mean, const Operand& scale);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& mean() const { return parameter(0); }
  const Tensor& scale() const { return parameter(1); }
};

struct StudentT : detail::Continuous<StudentT> {
  explicit StudentT(const Operand& degrees, const Operand& mean = 0, const Operand& scale = 1);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& degrees() const { return parameter(0); }
  const Tensor& mean() const { return parameter(1); }
  const Tensor& scale() const { return parameter(2); }
};

/// Its mean is concentration / rate.
struct Gamma : detail::Continuous<Gamma> {
  Gamma(const Operand& concentration, const Operand& rate);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& concentration() const { return parameter(0); }
  const Tensor& rate() const { return parameter(1); }
};

/// Between 0 and 1, with the mean a / (a + b).
struct Beta : detail::Continuous<Beta> {
  Beta(const Operand& a, const Operand& b);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& a() const { return parameter(0); }
  const Tensor& b() const { return parameter(1); }
};

/// Over the shares on the last axis, which add up to 1.
struct Dirichlet : detail::Continuous<Dirichlet> {
  explicit Dirichlet(const Tensor& concentration);
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& concentration() const { return parameter(0); }
};

/// Over vectors of [..., n]. The covariance is `lower` times its transpose.
class MultivariateNormal {
 public:
  /// `lower` is [..., n, n], with a positive diagonal. What lies above that is not read.
  MultivariateNormal(const Operand& mean, const Tensor& lower);
  Tensor sample(const Shape& draws = {}) const;
  Tensor rsample(const Shape& draws = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;
  const Tensor& mean() const { return mean_; }
  const Tensor& lower() const { return lower_; }

 private:
  Tensor mean_, lower_;
};

/// The mean of log(p / q) under p, for each of the batch.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const LogNormal& p, const LogNormal& q);
Tensor kl_divergence(const Uniform& p, const Uniform& q);
Tensor kl_divergence(const Exponential& p, const Exponential& q);
Tensor kl_divergence(const Laplace& p, const Laplace& q);
Tensor kl_divergence(const Gamma& p, const Gamma& q);
Tensor kl_divergence(const Beta& p, const Beta& q);
Tensor kl_divergence(const Dirichlet& p, const Dirichlet& q);
Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q);

}  // namespace spool::distributions
