#include <spool/io/tensor_map.h>
#include <spool/ops/copies.h>

namespace spool {

TensorMap clone(const TensorMap& tensors) {
  TensorMap copies;
  for (const auto& [name, tensor] : tensors) copies.emplace(name, clone(tensor.detach()));
  return copies;
}

}  // namespace spool
