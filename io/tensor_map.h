#pragma once

#include <spool/autograd/tensor.h>

#include <map>
#include <string>

namespace spool {

/// Tensors by name: a model's state, or a file's content.
using TensorMap = std::map<std::string, Tensor>;

/// A snapshot: copies of the values, off the tape.
TensorMap clone(const TensorMap& tensors);

}  // namespace spool
