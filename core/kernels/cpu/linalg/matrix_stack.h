#pragma once

#include <spool/core/base/error.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/parallel.h>

// A program may compile Eigen with other flags, and the linker would mix its copies of the
// templates with these. So these get a namespace of their own.
#define Eigen spool_eigen
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>
#undef Eigen

namespace spool::detail::kernels::cpu {

using DenseMatrix =
    spool_eigen::Matrix<double, spool_eigen::Dynamic, spool_eigen::Dynamic, spool_eigen::RowMajor>;
using MatrixPart = spool_eigen::Ref<DenseMatrix>;

/// "the [3, 3] matrix", or "matrix [1, 0] of [2, 2, 3, 3]"
inline std::string describe_matrix(const Shape& stack, int64_t index) {
  if (stack.rank() == 2) return fmt::format("the {} matrix", stack);
  return fmt::format("matrix {} of {}", unravel(index, stack.between(0, stack.rank() - 2)), stack);
}

/// Matrices in float64, one after another.
class MatrixStack {
 public:
  /// Uninitialized.
  explicit MatrixStack(const Shape& shape)
      : array_(shape, DType::f64), batch_(shape.between(0, shape.rank() - 2)) {}
  /// A copy of x, broadcast to `shape`.
  MatrixStack(const Array& x, const Shape& shape) : MatrixStack(shape) { copy(array_, x); }
  explicit MatrixStack(const Array& x) : MatrixStack(x, x.shape()) {}

  const Array& array() const { return array_; }
  const Shape& batch() const { return batch_; }

  spool_eigen::Map<DenseMatrix> operator[](int64_t index) const {
    const int64_t rows = array_.shape()[-2];
    const int64_t columns = array_.shape()[-1];
    return {array_.data<double>() + index * rows * columns, rows, columns};
  }

  void for_each(FunctionRef<void(int64_t)> visit) const {
    if (array_.numel() == 0) return;
    const int64_t rows = array_.shape()[-2];
    const int64_t work = 256 + rows * array_.shape()[-1] * divide_up(rows, 8);
    share_out(batch_.numel(), work, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) visit(index);
    });
  }

  void copy_to(const Array& out) const { copy(out, array_); }

 private:
  Array array_;
  Shape batch_;
};

}  // namespace spool::detail::kernels::cpu
