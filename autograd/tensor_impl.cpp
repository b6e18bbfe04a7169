// Every program links this small file, and it alone always has debug information. So the gdb
// printer finds the layout of a Tensor here.
#include <spool/autograd/detail/notes.h>

namespace spool::detail {

// Under create_graph the gradient leads back to its node, so it must not outlive the handles.
void TensorImpl::forget_retained_grad() const {
  Notes& kept = *notes_slot(edge);
  kept.replace_grad({});
  kept.retains_grad = false;
}

}  // namespace spool::detail
