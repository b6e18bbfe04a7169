#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

// Each step is one pass over a parameter, its gradient and its state, which have one shape and
// one floating dtype. The state is row-major.

struct SgdStep {
  double lr, momentum, weight_decay;
  bool nesterov;
};

/// `velocity` starts at zero. It may be null where the momentum is 0.
void sgd_step(const SgdStep& step, const Array& parameter, const Array& grad,
              const Array* velocity);

struct AdamStep {
  double lr, beta1, beta2, eps;
  double weight_decay;  ///< added to the gradient
  double shrink;        ///< the factor on the parameter itself, for decoupled decay
  int64_t count;        ///< of steps, with this one
};

void adam_step(const AdamStep& step, const Array& parameter, const Array& grad, const Array& mean,
               const Array& mean_square);

}  // namespace spool::detail::kernels
