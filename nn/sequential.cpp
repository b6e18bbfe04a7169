#include <spool/nn/sequential.h>

namespace spool::nn {

void Sequential::require_layer(size_t index) const {
  require_not_moved();
  if (index >= size()) throw IndexError("Sequential: there is no layer {} among {}", index, size());
}

Layer& Sequential::operator[](size_t index) {
  require_layer(index);
  return *layers_[index];
}

Tensor Sequential::forward(const Tensor& x) {
  require_not_moved();
  Tensor result = x;
  for (Layer* layer : layers_) result = (*layer)(result);
  return result;
}

}  // namespace spool::nn
