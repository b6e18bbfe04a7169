#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

Array running_sum(const Array& x, int axis, bool from_end, std::optional<DType> dtype) {
  const bool casts = !x.device().is_cpu() && dtype && dtype != x.dtype();
  const Array terms = contiguous(casts ? cast(x, *dtype) : x);
  Array sums(x.shape(), dtype.value_or(x.dtype()), x.device());
  launch(Scan{axis, from_end}, {&terms}, {&sums});
  return sums;
}

}  // namespace spool::detail::kernels
