#pragma once

#include <spool/autograd/inputs.h>

#include <vector>

namespace spool {

/// The gradients of y by `inputs`, which may be leaves or results. It leaves every grad() alone.
/// An input that requires no gradient throws; one that y does not reach gets zeros.
std::vector<Tensor> grad(const Tensor& y, const Inputs& inputs,
                         const BackwardOptions& options = {});

}  // namespace spool
