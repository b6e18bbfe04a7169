#pragma once

#include <spool/autograd/tensor.h>

#include <map>
#include <string>

namespace spool {

/// Tensors by name: a model's state, or a file's content.
using TensorMap = std::map<std::string, Tensor>;

/// A snapshot: copies of the values, off the tape.
TensorMap clone(const TensorMap& tensors);

/// The same tensors, with `to` in place of `from` in each key that starts so. An empty `to` strips
/// a prefix, and an empty `from` adds one. Refuses to make two keys one.
TensorMap rename_prefix(const TensorMap& tensors, const std::string& from,
                        const std::string& to = "");

}  // namespace spool
