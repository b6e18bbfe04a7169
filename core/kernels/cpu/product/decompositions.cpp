// The decompositions that Eigen's solvers make.
#define SPOOL_WITH_EIGEN_SOLVERS
#include <spool/core/kernels/cpu/product/matrix_stack.h>
#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels::cpu {
namespace {

using spool_eigen::MatrixXd;

void require_solved(std::string_view op, const MatrixStack& matrices, int64_t index, bool solved) {
  if (solved) return;
  throw ValueError("{}: {} {}", op, matrices.describe(index),
                   matrices[index].allFinite() ? "did not converge" : "holds a NaN or an infinity");
}

}  // namespace

void run(const SingularValues& /*instruction*/, Operands inputs, Operands outputs) {
  const MatrixStack matrices(*inputs[0]);
  const Array values_as_rows = outputs[1]->expand_dims(outputs[1]->rank() - 1);
  const MatrixStack u(outputs[0]->shape());
  const MatrixStack values(values_as_rows.shape());
  const MatrixStack vh(outputs[2]->shape());
  matrices.for_each([&](int64_t index) {
    require_solved("svd", matrices, index, matrices[index].allFinite());
    const spool_eigen::BDCSVD<MatrixXd> svd(matrices[index],
                                            spool_eigen::ComputeThinU | spool_eigen::ComputeThinV);
    require_solved("svd", matrices, index, svd.info() == spool_eigen::Success);
    u[index] = svd.matrixU();
    values[index] = svd.singularValues().transpose();
    vh[index] = svd.matrixV().transpose();
  });
  u.copy_to(*outputs[0]);
  values.copy_to(values_as_rows);
  vh.copy_to(*outputs[2]);
}

void run(const Orthogonalize& /*instruction*/, Operands inputs, Operands outputs) {
  const MatrixStack matrices(*inputs[0]);
  const MatrixStack q(outputs[0]->shape());
  const MatrixStack r(outputs[1]->shape());
  matrices.for_each([&](int64_t index) {
    const spool_eigen::HouseholderQR<MatrixXd> qr(matrices[index]);
    MatrixXd columns = MatrixXd::Identity(q[index].rows(), q[index].cols());
    qr.householderQ().applyThisOnTheLeft(columns);
    q[index] = columns;
    r[index] = qr.matrixQR().topRows(r[index].rows());
    r[index].triangularView<spool_eigen::StrictlyLower>().setZero();
  });
  q.copy_to(*outputs[0]);
  r.copy_to(*outputs[1]);
}

void run(const Eigenvalues& /*instruction*/, Operands inputs, Operands outputs) {
  const MatrixStack matrices(*inputs[0]);
  const Array values_as_rows = outputs[0]->expand_dims(outputs[0]->rank() - 1);
  const MatrixStack values(values_as_rows.shape());
  matrices.for_each([&](int64_t index) {
    matrices[index].triangularView<spool_eigen::StrictlyUpper>().setZero();
    require_solved("eigh", matrices, index, matrices[index].allFinite());
    const spool_eigen::SelfAdjointEigenSolver<MatrixXd> solver(matrices[index]);
    require_solved("eigh", matrices, index, solver.info() == spool_eigen::Success);
    values[index] = solver.eigenvalues().transpose();
    matrices[index] = solver.eigenvectors();
  });
  values.copy_to(values_as_rows);
  matrices.copy_to(*outputs[1]);
}

}  // namespace spool::detail::kernels::cpu
