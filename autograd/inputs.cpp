#include <spool/autograd/inputs.h>

namespace spool {

detail::TensorList::TensorList(const std::vector<Tensor>& tensors) { append(tensors); }

detail::TensorList::operator std::vector<Tensor>() const { return {begin(), end()}; }

void detail::TensorList::refuse(size_t index) const {
  throw IndexError("there is no tensor {} in a list of {}", index, size());
}

}  // namespace spool
