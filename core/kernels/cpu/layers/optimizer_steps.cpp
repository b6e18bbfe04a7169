#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels::cpu {
namespace {

KernelCall call_of_step(StepRule rule, const Array& grad, Operands updated, int64_t begin,
                        int64_t end) {
  KernelCall call;
  call.rows = 1;
  call.columns = end - begin;
  call.kernel = vectors().step_kernel(rule, updated.size() - 1, grad.dtype());
  call.more = std::visit([](const void* step) { return step; }, rule);
  for (size_t i = 0; i <= updated.size(); ++i)
    call.planes[i] = {(i == 0 ? grad : *updated[i - 1]).bytes() + begin * size_of(grad.dtype()), 0,
                      1};
  return call;
}

}  // namespace

void run_step(StepRule rule, const Array& grad, Operands updated) {
  const Array& weights = *updated[0];
  if (!weights.is_row_major() || !grad.is_row_major()) {
    const StandIns dense(updated, [](const Array& x) { return contiguous(x); });
    run_step(rule, contiguous(grad), dense);
    if (!weights.is_row_major()) copy(weights, *Operands(dense)[0]);
    return;
  }
  share_out(weights.numel(), 2, [&](int64_t begin, int64_t end) {
    call_of_step(rule, grad, updated, begin, end).run();
  });
}

bool bind_step(StepRule rule, const Array& grad, Operands updated, Binder& binder) {
  if (!updated[0]->is_row_major() || !grad.is_row_major() || grad.numel() > chunk_elements)
    return false;
  const KernelCall call = call_of_step(rule, grad, updated, 0, grad.numel());
  binder.add(call.kernel, call, updated.size() + 1).more = call.more;
  return true;
}

}  // namespace spool::detail::kernels::cpu
