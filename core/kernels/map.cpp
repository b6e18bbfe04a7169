#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/feed.h>
#include <spool/core/kernels/map.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels {
namespace {

// Most ops of a small network are one short row, for which planning a loop costs more than the
// arithmetic. Returns whether `out` was one.
bool run_as_one_row(Formula formula, const Array& out, Operands inputs) {
  const int64_t count = out.numel();
  if (count == 0 || count > chunk_elements || !out.is_row_major() || !is_floating(out.dtype()))
    return false;
  Tile tile;
  tile.rows = 1;
  tile.columns = count;
  Plane* plane = tile.planes.data();
  *plane = {out.bytes(), 0, 1};
  for (const Array* input : inputs) {
    const bool dense = input->numel() == count && input->is_row_major();
    if (!dense && input->numel() != 1) return false;
    *++plane = {input->bytes(), 0, dense ? 1 : 0};
  }
  vector_kernel(formula, out.dtype())(tile);
  return true;
}

[[gnu::noinline]] void run_as_loop(Formula formula, const Array& out, Operands inputs) {
  if (out.numel() == 0) return;
  if (!is_floating(out.dtype()))
    return for_each_element(out, inputs, integer_kernel(formula, out.dtype()));
  const TileKernel kernel = vector_kernel(formula, out.dtype());
  Loop(out, inputs).for_each_chunk([&](const Loop& chunk) { feed(chunk, kernel); });
}

}  // namespace

void map_into(const Array& out, Formula formula, Operands inputs) {
  if (!run_as_one_row(formula, out, inputs)) run_as_loop(formula, out, inputs);
}

Array map(Formula formula, Operands inputs) {
  Array out = make_result(inputs, inputs[0]->dtype());
  map_into(out, formula, inputs);
  return out;
}

void update(const Array& target, Formula formula, const Array& operand) {
  if (target.is_dense()) return map_into(target, formula, std::array{&target, &operand});
  copy(target, map(formula, target, operand));
}

}  // namespace spool::detail::kernels
