#include <spool/core/kernels/gpu/run.h>

#include <algorithm>
#include <limits>

namespace spool::detail::kernels::gpu {
namespace {

constexpr int64_t most_in_blas = std::numeric_limits<int32_t>::max();

// x's matrices, turned over, as BLAS sees them: a row-major matrix is its own transpose by columns.
// Nothing if they are not evenly spaced, or neither their rows nor their columns are dense.
std::optional<BlasMatrix> turned_for_blas(const Array& x) {
  const Shape shape = {x.shape().between(0, x.rank() - 2).numel(), x.shape()[-2], x.shape()[-1]};
  std::optional<Array> stack = x.try_reshape(shape);
  if (!stack || (shape[0] > 1 && stack->stride(0) < 0)) return std::nullopt;
  for (const bool transposed : {false, true}) {
    const int64_t width = stack->size(2);
    const int64_t leading = stack->size(1) == 1 ? width : stack->stride(1);
    if ((width == 1 || stack->stride(2) == 1) && leading >= width && leading <= most_in_blas) {
      return BlasMatrix{buffer_of(x), x.offset() / size_of(x.dtype()), leading,
                        shape[0] > 1 ? stack->stride(0) : 1, transposed};
    }
    stack = turned(*stack);
  }
  return std::nullopt;
}

Array fit_for_blas(const Array& x) { return turned_for_blas(x) ? x : pack(x); }

}  // namespace

// By columns, out = a b reads as out^T = b^T a^T.
void run(Gpu& gpu, const Matmul& instruction, Operands inputs, Operands outputs) {
  const Array& out = *outputs[0];
  const int64_t m = out.shape()[-1];
  const int64_t n = out.shape()[-2];
  const int64_t k = inputs[0]->shape()[-1];
  const int64_t count = out.numel() / (m * n);
  if (std::max({m, n, k}) > most_in_blas) {
    throw ShapeError("matmul: {} times {} has a size past {}, the limit on {}", inputs[0]->shape(),
                     inputs[1]->shape(), most_in_blas, out.device());
  }
  const Array a = fit_for_blas(*inputs[0]);
  const Array b = fit_for_blas(*inputs[1]);
  const Array* bias = inputs.optional(2);
  if (bias) copy(out, *bias);
  BlasProduct product{out.dtype(),
                      m,
                      n,
                      k,
                      count,
                      turned_for_blas(b).value(),
                      turned_for_blas(a).value(),
                      turned_for_blas(out).value(),
                      instruction.adds || bias};
  // Libraries lay a stack along an axis of the grid that has room for no more than this.
  constexpr int64_t most_matrices = 65535;
  for (int64_t left = count; left > 0; left -= most_matrices) {
    product.count = std::min(left, most_matrices);
    gpu.multiply(product);
    for (BlasMatrix* x : {&product.a, &product.b, &product.c}) x->offset += most_matrices * x->step;
  }
}

}  // namespace spool::detail::kernels::gpu
