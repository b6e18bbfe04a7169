// Factorisations by halves, which leaves nearly all of their work to the register blocks' products.
#include <spool/core/kernels/cpu/linalg/matrix_stack.h>
#include <spool/core/kernels/cpu/run.h>

#include <cmath>
#include <limits>
#include <vector>

namespace spool::detail::kernels::cpu {
namespace {

constexpr int64_t unhalved = 8;

// c -= a b
void subtract_product(MatrixPart c, const auto& a, MatrixPart b) {
  DenseMatrix negated = -a;
  vectors().multiply_in_registers(Product<double>{.rows = c.rows(),
                                                  .columns = c.cols(),
                                                  .depth = b.rows(),
                                                  .out = {c.data(), c.outerStride()},
                                                  .a = {negated.data(), negated.cols()},
                                                  .b = {b.data(), b.outerStride()},
                                                  .adds = true});
}

// Replaces b by the x of t x = b, where only one triangle of t counts.
template <int Triangle>
void solve_triangle(const spool_eigen::Ref<const DenseMatrix>& t, MatrixPart b) {
  constexpr bool lower = (Triangle & spool_eigen::Lower) != 0;
  const int64_t n = t.rows();
  if (n <= unhalved) {
    for (int64_t step = 0; step < n; ++step) {
      const int64_t i = lower ? step : n - 1 - step;
      for (int64_t j = lower ? 0 : i + 1; j < (lower ? i : n); ++j) b.row(i) -= t(i, j) * b.row(j);
      if ((Triangle & spool_eigen::UnitDiag) == 0) b.row(i) /= t(i, i);
    }
    return;
  }
  const int64_t half = n / 2;
  const int64_t first = lower ? 0 : n - half;
  const int64_t rest = lower ? half : 0;
  solve_triangle<Triangle>(t.block(first, first, half, half), b.middleRows(first, half));
  subtract_product(b.middleRows(rest, n - half), t.block(rest, first, n - half, half),
                   b.middleRows(first, half));
  solve_triangle<Triangle>(t.block(rest, rest, n - half, n - half), b.middleRows(rest, n - half));
}

// Turns `count` columns of a, from `first` on, into those of L and U. Row k changes places with row
// swaps[k], which has the largest pivot.
void factor_lu(MatrixPart a, int64_t* swaps, int64_t first, int64_t count) {
  const int64_t n = a.rows();
  if (count > unhalved) {
    const int64_t half = count / 2;
    const int64_t second = first + half;
    const MatrixPart right = a.block(first, second, half, count - half);
    factor_lu(a, swaps, first, half);
    solve_triangle<spool_eigen::UnitLower>(a.block(first, first, half, half), right);
    subtract_product(a.block(second, second, n - second, count - half),
                     a.block(second, first, n - second, half), right);
    return factor_lu(a, swaps, second, count - half);
  }
  for (int64_t k = first; k < first + count; ++k) {
    swaps[k] = k;
    for (int64_t i = k + 1; i < n; ++i) {
      if (std::abs(a(i, k)) > std::abs(a(swaps[k], k))) swaps[k] = i;
    }
    a.row(k).swap(a.row(swaps[k]));
    for (int64_t i = k + 1; i < n && a(k, k) != 0; ++i) {
      const double factor = a(i, k) /= a(k, k);
      for (int64_t j = k + 1; j < first + count; ++j) a(i, j) -= factor * a(k, j);
    }
  }
}

// A pivot is what is left of a sum. It counts as zero if it is within that sum's rounding error,
// which does not depend on how the rows and columns are scaled.
std::optional<int64_t> find_zero_pivot(const MatrixPart& lu) {
  for (int64_t k = 0; k < lu.rows(); ++k) {
    double cancelled = 0;
    for (int64_t j = 0; j < k; ++j) cancelled += std::abs(lu(k, j) * lu(j, k));
    const double noise = 2 * std::numeric_limits<double>::epsilon() * cancelled;
    if (std::isfinite(noise) && std::abs(lu(k, k)) <= noise) return k;
  }
  return std::nullopt;
}

// Turns the lower triangle of a into its Cholesky factor. Returns the size of the largest leading
// block that is positive definite, at which it stops.
int64_t factor_cholesky(MatrixPart a) {
  const int64_t n = a.rows();
  if (n <= unhalved) {
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        const double rest = a(i, j) - a.row(i).head(j).dot(a.row(j).head(j));
        if (j == i && !(rest > 0)) return i;
        a(i, j) = j == i ? std::sqrt(rest) : rest / a(j, j);
      }
    }
    return n;
  }
  const int64_t half = n / 2;
  if (const int64_t good = factor_cholesky(a.topLeftCorner(half, half)); good < half) return good;
  MatrixPart above = a.topRightCorner(half, n - half);
  MatrixPart below = a.bottomLeftCorner(n - half, half);
  above = below.transpose();
  solve_triangle<spool_eigen::Lower>(a.topLeftCorner(half, half), above);
  below = above.transpose();
  subtract_product(a.bottomRightCorner(n - half, n - half), below, above);
  return half + factor_cholesky(a.bottomRightCorner(n - half, n - half));
}

}  // namespace

void run(const Solve& instruction, Operands inputs, Operands outputs) {
  const Array& a = *inputs[0];
  const MatrixStack matrices(a);
  const MatrixStack sides(*inputs[1], outputs[0]->shape());
  // A matrix that is broadcast is still factored only once.
  const int64_t count = a.numel() == 0 ? 0 : matrices.batch().numel();
  const int64_t n = a.shape()[-1];
  SmallVector<int64_t, 8> swaps(count * n);
  matrices.for_each([&](int64_t index) {
    const MatrixPart lu = matrices[index];
    factor_lu(lu, &swaps[index * n], 0, n);
    if (const auto pivot = find_zero_pivot(lu)) {
      throw ValueError(
          "{}: {} is singular: column {} depends on those before it, and leaves a pivot of {:g}.\n"
          "Adding a small multiple of eye({}) regularizes it.",
          instruction.op, describe_matrix(inputs[0]->shape(), index), *pivot, lu(*pivot, *pivot),
          n);
    }
  });
  if (count == 0) return;

  const Array partners =
      contiguous(reshape(ramp(count, 0, 1, DType::i64, Device()), matrices.batch())
                     .broadcast_to(sides.batch()));
  sides.for_each([&](int64_t index) {
    const int64_t partner = partners.data<int64_t>()[index];
    MatrixPart side = sides[index];
    for (int64_t k = 0; k < n; ++k) side.row(k).swap(side.row(swaps[partner * n + k]));
    solve_triangle<spool_eigen::UnitLower>(matrices[partner], side);
    solve_triangle<spool_eigen::Upper>(matrices[partner], side);
  });
  sides.copy_to(*outputs[0]);
}

void run(const Cholesky& instruction, Operands inputs, Operands outputs) {
  const MatrixStack matrices(*inputs[0]);
  matrices.for_each([&](int64_t index) {
    MatrixPart matrix = matrices[index];
    const spool_eigen::VectorXd diagonal = matrix.diagonal();
    if (const int64_t good = factor_cholesky(matrix); good < matrix.rows()) {
      throw ValueError(
          "{0}: {1} is not positive definite: its leading {2} x {2} block is not, and ends in "
          "{3:g}.\n"
          "If rounding is to blame, add a small multiple of eye({4}).",
          instruction.op, describe_matrix(inputs[0]->shape(), index), good + 1, diagonal(good),
          matrix.rows());
    }
    matrix.triangularView<spool_eigen::StrictlyUpper>().setZero();
  });
  matrices.copy_to(*outputs[0]);
}

void run(const LogDeterminant& /*instruction*/, Operands inputs, Operands outputs) {
  const MatrixStack matrices(*inputs[0]);
  const Array logs = full(matrices.batch(), 0, DType::f64, Device());
  matrices.for_each([&](int64_t index) {
    const MatrixPart lu = matrices[index];
    SmallVector<int64_t, 8> swaps(lu.rows());
    factor_lu(lu, swaps.data(), 0, lu.rows());
    double sign = 1;
    double total = 0;
    for (int64_t k = 0; k < lu.rows(); ++k) {
      if ((lu(k, k) < 0) != (swaps[k] != k)) sign = -sign;
      total += std::log(std::abs(lu(k, k)));
    }
    logs.data<double>()[index] = total + std::log(find_zero_pivot(lu) ? 0 : sign);
  });
  copy(*outputs[0], logs);
}

}  // namespace spool::detail::kernels::cpu
