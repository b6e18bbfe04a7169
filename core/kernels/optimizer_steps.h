#pragma once

#include <spool/core/array.h>

#include <array>

namespace spool::detail::kernels {

// Each step is one pass over a parameter, its gradient and its state. A `weight_decay` is the share
// of the parameter that is added to the gradient first.

/// Arrays of one shape and one floating dtype.
struct Trainee {
  const Array& parameter;
  const Array& grad;
  std::array<const Array*, 3> state = {};  ///< row-major, and null where there is no more
};

struct SgdStep {
  double lr, momentum, weight_decay;
  bool nesterov;
};

/// The state is the velocity, if there is a momentum.
void sgd_step(const SgdStep& step, const Trainee& arrays);

struct AdamStep {
  double lr, beta1, beta2, eps, weight_decay;
  double shrink;  ///< the factor on the parameter itself, for decoupled decay
  int64_t count;  ///< of steps, with this one
};

/// The state is the mean and the mean square.
void adam_step(const AdamStep& step, const Trainee& arrays);

struct RmspropStep {
  double lr, alpha, eps, weight_decay, momentum;
  bool centered;
};

/// The state is the mean square, then the mean if centered, then the velocity if there is one.
void rmsprop_step(const RmspropStep& step, const Trainee& arrays);

struct AdagradStep {
  double lr, eps, weight_decay;
};

/// The state is the sum of squares.
void adagrad_step(const AdagradStep& step, const Trainee& arrays);

}  // namespace spool::detail::kernels
