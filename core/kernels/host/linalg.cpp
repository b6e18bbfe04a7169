#include <spool/core/broadcast.h>
#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

Array solve(std::string_view op, const Array& a, const Array& b) {
  Array x(spool::broadcast_shapes(a.shape().with_size(-1, 1), b.shape()), a.dtype(), a.device());
  launch(Solve{op}, {&a, &b}, {&x});
  return x;
}

Array cholesky(std::string_view op, const Array& a) {
  Array lower(a.shape(), a.dtype(), a.device());
  launch(Cholesky{op}, {&a}, {&lower});
  return lower;
}

Array log_determinant(const Array& a) {
  Array logs(a.shape().between(0, a.rank() - 2), a.dtype(), a.device());
  launch(LogDeterminant(), {&a}, {&logs});
  return logs;
}

}  // namespace spool::detail::kernels
