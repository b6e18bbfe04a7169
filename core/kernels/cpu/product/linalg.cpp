#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <cblas.h>

#include <cmath>
#include <limits>
#include <vector>

// A program may compile Eigen with other flags, and the linker would mix its copies of the
// templates with these. So these get a namespace of their own.
#define Eigen spool_eigen
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_USE_BLAS
#include <Eigen/Cholesky>
#include <Eigen/LU>
#undef Eigen

namespace spool::detail::kernels::cpu {
namespace {

using DenseMatrix = spool_eigen::MatrixXd;
using LuFactors = spool_eigen::PartialPivLU<DenseMatrix>;
using CholeskyFactors = spool_eigen::LLT<DenseMatrix>;

// Matrices in float64, one after another and each column-major, as Eigen likes them.
class MatrixStack {
 public:
  /// A copy of x, broadcast to `shape`.
  MatrixStack(const Array& x, const Shape& shape)
      : array_(Array(shape.with_size(-2, shape[-1]).with_size(-1, shape[-2]), DType::f64)
                   .transpose(shape.rank() - 2, shape.rank() - 1)),
        batch_(shape.between(0, shape.rank() - 2)) {
    copy(array_, x);
  }
  explicit MatrixStack(const Array& x) : MatrixStack(x, x.shape()) {}

  const Shape& batch() const { return batch_; }

  spool_eigen::Map<DenseMatrix> operator[](int64_t index) const {
    const int64_t rows = array_.shape()[-2];
    const int64_t columns = array_.shape()[-1];
    return {array_.data<double>() + index * rows * columns, rows, columns};
  }

  void for_each(FunctionRef<void(int64_t)> visit) const {
    [[maybe_unused]] static const bool single_threaded = (openblas_set_num_threads(1), true);
    if (array_.numel() == 0) return;
    const int64_t rows = array_.shape()[-2];
    const int64_t work = 256 + rows * array_.shape()[-1] * divide_up(rows, 8);
    share_out(batch_.numel(), work, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) visit(index);
    });
  }

  void copy_to(const Array& out) const { copy(out, array_); }

  /// "the matrix [3, 3]", or "matrix [1, 0] of [2, 2, 3, 3]"
  std::string describe(int64_t index) const {
    if (batch_.empty()) return fmt::format("the {} matrix", array_.shape());
    Shape position = batch_;
    for (int axis = batch_.rank(); axis-- > 0; index /= batch_[axis]) {
      position[axis] = index % batch_[axis];
    }
    return fmt::format("matrix {} of {}", position, array_.shape());
  }

 private:
  Array array_;
  Shape batch_;
};

// A pivot is what is left of a sum. It counts as zero if it is within that sum's rounding error,
// which does not depend on how the rows and columns are scaled.
std::optional<int64_t> find_zero_pivot(const DenseMatrix& lu) {
  for (int64_t k = 0; k < lu.rows(); ++k) {
    double cancelled = 0;
    for (int64_t j = 0; j < k; ++j) cancelled += std::abs(lu(k, j) * lu(j, k));
    const double noise = 2 * std::numeric_limits<double>::epsilon() * cancelled;
    if (std::isfinite(noise) && std::abs(lu(k, k)) <= noise) return k;
  }
  return std::nullopt;
}

// Eigen lets a NaN through.
bool factors_well(CholeskyFactors& factors, const DenseMatrix& matrix) {
  return factors.compute(matrix).info() == spool_eigen::Success &&
         !std::isnan(factors.matrixLLT()(matrix.rows() - 1, matrix.rows() - 1));
}

// The size of the smallest leading block that is not positive definite, where the whole is not.
int64_t find_bad_minor(const DenseMatrix& matrix) {
  CholeskyFactors factors;
  int64_t good = 0;
  int64_t bad = matrix.rows();
  while (bad - good > 1) {
    const int64_t middle = (good + bad) / 2;
    (factors_well(factors, matrix.topLeftCorner(middle, middle)) ? good : bad) = middle;
  }
  return bad;
}

}  // namespace

void run(const Solve& instruction, Operands inputs, Operands outputs) {
  const Array& a = *inputs[0];
  const MatrixStack matrices(a);
  const MatrixStack sides(*inputs[1], outputs[0]->shape());
  // A matrix that is broadcast is still factored only once.
  const int64_t count = a.numel() == 0 ? 0 : matrices.batch().numel();
  std::vector<LuFactors> factors(count);
  matrices.for_each([&](int64_t index) {
    const DenseMatrix& lu = factors[index].compute(matrices[index]).matrixLU();
    if (const auto pivot = find_zero_pivot(lu)) {
      throw ValueError(
          "{}: {} is singular: column {} depends on those before it, and leaves a pivot of {:g}.\n"
          "Adding a small multiple of eye({}) regularizes it.",
          instruction.op, matrices.describe(index), *pivot, lu(*pivot, *pivot), lu.rows());
    }
  });
  if (count == 0) return;

  const Array partners =
      contiguous(reshape(ramp(count, 0, 1, DType::i64, Device()), matrices.batch())
                     .broadcast_to(sides.batch()));
  sides.for_each([&](int64_t index) {
    const DenseMatrix side = sides[index];
    const DenseMatrix solution = factors[partners.data<int64_t>()[index]].solve(side);
    sides[index] = solution;
  });
  sides.copy_to(*outputs[0]);
}

void run(const Cholesky& instruction, Operands inputs, Operands outputs) {
  const MatrixStack matrices(*inputs[0]);
  matrices.for_each([&](int64_t index) {
    const DenseMatrix matrix = matrices[index];
    CholeskyFactors factors;
    if (!factors_well(factors, matrix)) {
      const int64_t size = find_bad_minor(matrix);
      throw ValueError(
          "{}: {} is not positive definite: its leading {} x {} block is not, and ends in {:g}.\n"
          "If rounding is to blame, add a small multiple of eye({}).",
          instruction.op, matrices.describe(index), size, size, matrix(size - 1, size - 1),
          matrix.rows());
    }
    matrices[index] = factors.matrixL();
  });
  matrices.copy_to(*outputs[0]);
}

void run(const LogDeterminant& /*instruction*/, Operands inputs, Operands outputs) {
  const MatrixStack matrices(*inputs[0]);
  const Array logs = full(matrices.batch(), 0, DType::f64, Device());
  matrices.for_each([&](int64_t index) {
    LuFactors factors;
    const DenseMatrix& lu = factors.compute(matrices[index]).matrixLU();
    auto sign = static_cast<double>(factors.permutationP().determinant());
    double total = 0;
    for (int64_t k = 0; k < lu.rows(); ++k) {
      if (lu(k, k) < 0) sign = -sign;
      total += std::log(std::abs(lu(k, k)));
    }
    logs.data<double>()[index] = total + std::log(find_zero_pivot(lu) ? 0 : sign);
  });
  copy(*outputs[0], logs);
}

}  // namespace spool::detail::kernels::cpu
