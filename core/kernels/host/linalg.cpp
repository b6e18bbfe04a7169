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

std::array<Array, 3> singular_values(const Array& a) {
  const int64_t k = std::min(a.shape()[-2], a.shape()[-1]);
  const Array u(a.shape().with_size(-1, k), a.dtype(), a.device());
  const Array values(u.shape().without_axis(-2), a.dtype(), a.device());
  const Array vh(a.shape().with_size(-2, k), a.dtype(), a.device());
  if (a.numel() > 0) launch(SingularValues(), {&a}, {&u, &values, &vh});
  return {u, values, vh};
}

std::array<Array, 2> orthogonalize(const Array& a) {
  const int64_t k = std::min(a.shape()[-2], a.shape()[-1]);
  const Array q(a.shape().with_size(-1, k), a.dtype(), a.device());
  const Array r(a.shape().with_size(-2, k), a.dtype(), a.device());
  if (a.numel() > 0) launch(Orthogonalize(), {&a}, {&q, &r});
  return {q, r};
}

std::array<Array, 2> eigenvalues(const Array& a) {
  const Array values(a.shape().without_axis(-1), a.dtype(), a.device());
  const Array vectors(a.shape(), a.dtype(), a.device());
  if (a.numel() > 0) launch(Eigenvalues(), {&a}, {&values, &vectors});
  return {values, vectors};
}

}  // namespace spool::detail::kernels
