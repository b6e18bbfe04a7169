#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/feed.h>
#include <spool/core/kernels/map.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels {
namespace {

// Most ops of a small network are one short row, for which planning a loop costs more than the
// arithmetic. Returns whether `out` was one.
bool run_as_one_row(TileKernel kernel, const Array& out, Operands inputs) {
  if (out.numel() > chunk_elements || !out.is_row_major()) return false;
  Tile tile;
  tile.rows = 1;
  tile.columns = out.numel();
  tile.planes[0] = {out.bytes(), 0, 1};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Array& input = *inputs[i];
    const bool dense = input.numel() == out.numel() && input.is_row_major();
    if (!dense && input.numel() != 1) return false;
    tile.planes[i + 1] = {input.bytes(), 0, dense ? 1 : 0};
  }
  kernel(tile);
  return true;
}

[[gnu::noinline]] void run_as_loop(TileKernel kernel, const Array& out, Operands inputs) {
  Loop(out, inputs).for_each_chunk([&](const Loop& chunk) { feed(chunk, kernel); });
}

}  // namespace

void map_into(const Array& out, Formula formula, Operands inputs) {
  if (out.numel() == 0) return;
  if (!is_floating(out.dtype())) {
    return for_each_element(out, inputs, integer_kernel(formula, out.dtype()));
  }
  const TileKernel kernel = vector_kernel(formula, out.dtype());
  if (!run_as_one_row(kernel, out, inputs)) run_as_loop(kernel, out, inputs);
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
