#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

Array sorted_indices(const Array& x, int axis, int64_t count, bool descending) {
  const int last = x.rank() - 1;
  const Array rows = contiguous(x.transpose(axis, last));
  const Array order(rows.shape().with_size(last, count), DType::i64, x.device());
  launch(Sort{descending}, {&rows}, {&order});
  return contiguous(order.transpose(axis, last));
}

Array count_up_to(const Array& sorted, const Array& points, bool with_equal) {
  const Array rows = contiguous(sorted);
  const Array wanted = contiguous(points);
  Array counts(points.shape(), DType::i64, points.device());
  launch(Search{with_equal}, {&rows, &wanted}, {&counts});
  return counts;
}

}  // namespace spool::detail::kernels
