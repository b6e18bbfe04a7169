#pragma once

#include <spool/debug/detail/problem.h>
#include <spool/debug/gradcheck.h>

#include <optional>
#include <vector>

namespace spool::detail {

/// The slope along one direction in one input, found both ways.
struct Probe {
  Tensor direction;
  double analytic = 0;
  double numeric = 0;
  double rounding = 0;  ///< the error that the numeric slope may have
  double slack = 0;     ///< the difference that rounding and the tolerance explain

  double error() const;
  bool agrees() const { return error() <= slack; }
  /// Whether it would agree if the gradient were this one.
  bool agrees_with(const Tensor& grad) const;
};

/// A problem's first derivatives by the tape, set against central differences.
class Comparison {
 public:
  /// Runs the function and its backward pass. An error in the latter is kept for failure().
  Comparison(const Problem& problem, const GradcheckOptions& options, Generator& generator,
             bool create_graph);

  /// The message with which the backward pass threw, if it did.
  const std::optional<std::string>& failure() const { return failure_; }
  const TensorList& outputs() const { return outputs_; }
  const Problem& problem() const { return problem_; }
  const Tensor& gradient(size_t input) const { return grads_[input]; }

  /// One probe for each element of a small input, and a few random ones for a large input.
  std::vector<Probe> survey(size_t input) const;
  Probe probe(size_t input, const Tensor& direction) const;

  /// The element that is most to blame for a probe that disagrees, and the probe of it alone.
  std::pair<int64_t, Probe> narrow_down(size_t input, const Probe& wrong) const;

  /// The slopes of the outputs' sum on the two sides of the inputs.
  struct Sides {
    /// The gradient lies between them, as on a kink that is treated rightly. At a jump or the edge
    /// of the domain, anything does.
    bool enclose_gradient;
    bool differ;
  };
  Sides sides(size_t input, const Tensor& direction) const;

  /// Whether the gradient stays the same when the outputs' gradients change.
  bool ignores_seed(size_t input) const;

 private:
  TensorList outputs_at(size_t input, const Tensor& step) const;
  double difference(size_t input, const Tensor& step) const;

  const Problem& problem_;
  GradcheckOptions options_;
  Generator& generator_;
  TensorList outputs_;
  TensorList seeds_;
  TensorList grads_;
  std::optional<std::string> failure_;
  double output_size_ = 0;
};

/// In float64, as a probe's direction is.
Tensor ones_on_cpu(const Shape& shape);

}  // namespace spool::detail
