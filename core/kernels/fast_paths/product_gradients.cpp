#include <spool/core/broadcast.h>
#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

void decompose(const ProductGradients& /*instruction*/, Operands inputs, Operands outputs) {
  const Array& grad = *inputs[0];
  // The one that may take grad's place comes last.
  const size_t last = outputs[0]->numel() == grad.numel() ? 0 : 1;
  for (const size_t i : {1 - last, last}) {
    const Array& out = *outputs[i];
    const Array& factor = *inputs[2 - i];
    if (out.numel() == grad.numel()) {
      map_into(out, Formula::chain, {&grad, &factor});
    } else {
      launch(Reduce{Reducer::chain, grad.shape(), grad.memory_order()}, {&grad, &factor}, {&out});
    }
  }
}

std::optional<std::array<Array, 2>> product_gradients(const Array& grad, const Array& a,
                                                      const Array& b, bool overwrite) {
  const int64_t size = grad.numel();
  if ((a.numel() == size && b.numel() == size) || a.is_expanded() || b.is_expanded())
    return std::nullopt;
  const AxisOrder order = grad.memory_order();
  if (grad.is_expanded() && grad.stride(order.back()) != 1) return std::nullopt;
  const auto blank = [&](const Array& operand) {
    if (overwrite && operand.numel() == size) return grad;
    return Array(pad_to_rank(operand.shape(), grad.rank()), grad.dtype(), order, grad.device());
  };
  const Array da = blank(a);
  const Array db = blank(b);
  launch(ProductGradients(), {&grad, &a, &b}, {&da, &db});
  return std::array{reshape(da, a.shape()), reshape(db, b.shape())};
}

}  // namespace spool::detail::kernels
