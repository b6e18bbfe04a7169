#include <spool/core/broadcast.h>
#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

Array matmul(const Array& a, const Array& b) {
  const Shape shape =
      a.rank() == 2 && b.rank() == 2
          ? Shape{a.size(0), b.size(1)}
          : spool::broadcast_shapes(a.shape().with_size(-1, 1), b.shape().with_size(-2, 1));
  const DType dtype = is_16_bit(a.dtype()) ? b.dtype() : a.dtype();
  if (a.numel() == 0 || b.numel() == 0) return full(shape, 0, dtype, a.device());
  if (!is_floating(a.dtype())) {
    const Array sums = multiply_and_sum(a.expand_dims(a.rank()), b.expand_dims(b.rank() - 2),
                                        shape.with_axis(-2, 1));
    return reshape(sums, shape);
  }
  // A stack of matrices times one matrix is one tall product.
  if (a.rank() > 2 && b.rank() == 2) {
    const auto tall = a.try_reshape({a.numel() / b.size(0), b.size(0)});
    if (tall) return reshape(matmul(*tall, b), shape);
  }
  // Vectors run along the result's rows, so a column is worked out as a row.
  if (shape[-1] == 1 && shape[-2] > 1 && a.stride(a.rank() - 1) != 1) {
    return reshape(matmul(turned(b), turned(a)), shape);
  }
  Array out(shape, dtype, a.device());
  matmul_into(out, a, b, nullptr);
  return out;
}

void add_matmul(const Array& total, const Array& a, const Array& b) {
  if (total.device().is_cpu() && total.is_row_major() && cpu::adds_as_a_whole(a, b))
    return matmul_into(total, a, b, nullptr, true);
  update(total, Formula::add, matmul(a, b));
}

void matmul_into(const Array& out, const Array& a, const Array& b, const Array* bias, bool adds) {
  if (out.numel() == 0) return;
  if (a.numel() == 0) {
    if (!adds) bias ? copy(out, *bias) : fill(out, 0);
    return;
  }
  if (out.rank() == 2) return launch(Matmul{adds}, Operands({&a, &b, bias}).present(), {&out});
  const auto stacked = [&](const Array& x) {
    return x.broadcast_to(out.shape().with_size(-2, x.shape()[-2]).with_size(-1, x.shape()[-1]));
  };
  const Array left = stacked(a);
  const Array right = stacked(b);
  launch(Matmul{adds}, Operands({&left, &right, bias}).present(), {&out});
}

}  // namespace spool::detail::kernels
