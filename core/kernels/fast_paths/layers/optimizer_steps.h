#pragma once

#include <spool/core/kernels/operands.h>

#include <cmath>

namespace spool::detail::kernels {

// grad -> updates the parameter, then its state. They have one shape and one floating dtype, and
// the state is row-major.
//
// A `weight_decay` is the share of the parameter that is added to the gradient first. A state that
// decays into subnormal numbers may be set to 0.

/// The state is the velocity, if there is a momentum.
struct SgdStep {
  double lr, momentum, weight_decay;
  bool nesterov;
};

/// The state is the mean and the mean square, then for AMSGrad the largest mean square so far.
struct AdamStep {
  double lr, beta1, beta2, eps, weight_decay;
  double decoupled_decay;  ///< the share of the parameter itself that goes, times the rate
  int64_t count;           ///< of steps, with this one

  double shrink() const { return 1 - lr * decoupled_decay; }
  // The moments start at zero, and these undo that bias.
  double unbiased_lr() const;
  double unbiasing_of_root() const;
};

/// The state is the mean square, then the mean if centered, then the velocity if there is one.
struct RmspropStep {
  double lr, alpha, eps, weight_decay, momentum;
  bool centered;
};

/// The state is the sum of squares.
struct AdagradStep {
  double lr, eps, weight_decay;
  double lr_decay = 0;
  int64_t count = 1;  ///< of steps, with this one

  double decayed_lr() const { return lr / (1 + static_cast<double>(count - 1) * lr_decay); }
};

void decompose(const SgdStep& step, Operands inputs, Operands outputs);
void decompose(const AdamStep& step, Operands inputs, Operands outputs);
void decompose(const RmspropStep& step, Operands inputs, Operands outputs);
void decompose(const AdagradStep& step, Operands inputs, Operands outputs);

/// For each of the four.
template <class Step>
void take_step(const Step& step, const Array& grad, Operands updated);

}  // namespace spool::detail::kernels
