#include <spool/autograd/inputs.h>

namespace spool {

void detail::TensorList::refuse(size_t index) const {
  throw IndexError("there is no tensor {} in a list of {}", index, size());
}

}  // namespace spool
