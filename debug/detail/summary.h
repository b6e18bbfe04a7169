#pragma once

#include <spool/autograd/node.h>

#include <string>

namespace spool::detail {

// These record nothing, and no observer sees them.

bool has_nan(const Tensor& tensor);
bool has_nan(const TensorList& tensors);

/// The Euclidean norm, taken in float64.
double norm_of(const Tensor& tensor);

/// "float32 [2, 3], from -1.5 to 2, 1 zero, 2 NaN"
std::string summarise(const Tensor& tensor);

/// ` "bias"` for the name bias, and "" for none.
std::string quoted_name(const std::string& name);

}  // namespace spool::detail
