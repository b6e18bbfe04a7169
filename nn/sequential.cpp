#include <spool/nn/sequential.h>

namespace spool::nn {

Layer& Sequential::operator[](size_t index) {
  require_not_moved();
  if (index >= size()) throw IndexError("Sequential: there is no layer {} among {}", index, size());
  return *layers_[index];
}

Tensor Sequential::forward(const Tensor& x) {
  require_not_moved();
  Tensor result = x;
  for (Layer* layer : layers_) result = (*layer)(result);
  return result;
}

}  // namespace spool::nn
