#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

Array running_sum(const Array& x, int axis, bool from_end) {
  const Array terms = contiguous(x);
  Array sums(x.shape(), x.dtype(), x.device());
  launch(Scan{axis, from_end}, {&terms}, {&sums});
  return sums;
}

}  // namespace spool::detail::kernels
