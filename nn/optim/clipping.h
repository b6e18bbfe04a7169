#pragma once

#include <spool/autograd/tensor.h>

#include <vector>

namespace spool::optim {

// These change gradients in place, and pass over parameters that are frozen or have none.

/// Scales all the gradients by one factor, so that their joint Euclidean norm is at most
/// `max_norm`. Returns the norm that they had: where it is not finite, skip the step.
double clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm);

/// clip_grad_norm with no wait for a device: the norm comes back as a tensor of rank 0.
Tensor clip_gradients(const std::vector<Tensor>& parameters, double max_norm);

/// Clamps each element of each gradient to -limit .. limit.
void clip_grad_value(const std::vector<Tensor>& parameters, double limit);

}  // namespace spool::optim
