#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/loop/feed.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels::cpu {
namespace {

bool has_vectors(Formula formula, const Array& out) {
  return is_floating(out.dtype()) && is_in_table(formula);
}

// Most ops of a small network are one short row, for which planning a loop costs more than the
// arithmetic. Returns whether `out` was one.
bool run_as_one_row(Formula formula, const Array& out, Operands inputs) {
  const int64_t count = out.numel();
  if (count == 0 || count > chunk_elements || !out.is_row_major() || !has_vectors(formula, out))
    return false;
  Slab slab;
  slab.rows = 1;
  slab.columns = count;
  Plane* plane = slab.planes.data();
  *plane = {out.bytes(), 0, 1};
  for (const Array* input : inputs) {
    const bool dense = input->numel() == count && input->is_row_major();
    if (!dense && input->numel() != 1) return false;
    *++plane = {input->bytes(), 0, dense ? 1 : 0};
  }
  vectors().map_kernel(formula, out.dtype())(slab);
  return true;
}

[[gnu::noinline]] void run_as_loop(Formula formula, const Array& out, Operands inputs) {
  if (out.numel() == 0) return;
  if (!has_vectors(formula, out))
    return for_each_element(out, inputs, plain_kernel(formula, inputs[0]->dtype()));
  const SlabKernel kernel = vectors().map_kernel(formula, out.dtype());
  Loop(out, inputs).for_each_chunk([&](const Loop& chunk) { feed(chunk, kernel); });
}

}  // namespace

[[gnu::flatten]] void run(const Map& instruction, Operands inputs, Operands outputs) {
  if (!run_as_one_row(instruction.formula, *outputs[0], inputs))
    run_as_loop(instruction.formula, *outputs[0], inputs);
}

}  // namespace spool::detail::kernels::cpu
