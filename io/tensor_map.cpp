#include <spool/io/tensor_map.h>
#include <spool/ops/shapes/copies.h>

namespace spool {

TensorMap clone(const TensorMap& tensors) {
  TensorMap copies;
  for (const auto& [name, tensor] : tensors) copies.emplace(name, clone(tensor.detach()));
  return copies;
}

TensorMap rename_prefix(const TensorMap& tensors, const std::string& from, const std::string& to) {
  TensorMap renamed;
  for (const auto& [key, tensor] : tensors) {
    const std::string name = key.starts_with(from) ? to + key.substr(from.size()) : key;
    if (!renamed.emplace(name, tensor).second)
      throw ValueError("rename_prefix: two keys would become {:?}", name);
  }
  return renamed;
}

}  // namespace spool
