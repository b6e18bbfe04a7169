#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

void decompose(const Finished& instruction, Operands inputs, Operands outputs) {
  const Operands own = inputs.first(instruction.product_inputs);
  std::visit([&](const auto& product) { launch(product, own, outputs); }, instruction.product);
  const Array matrix = instruction.as_matrix(*outputs[0]);
  for (const auto& [formula, arguments] : instruction.stages) {
    SmallVector<const Array*, 3> operands;
    for (const int place : arguments)
      operands.push_back(place == Finished::Stage::result ? &matrix : inputs[place]);
    map_into(matrix, formula, {operands.data(), operands.size()});
  }
}

}  // namespace spool::detail::kernels
