#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

void decompose(const Fused& instruction, Operands inputs, Operands outputs) {
  const Grid& grid = instruction.grid;
  const Device device = device_of(outputs);
  std::vector<Array> values;
  for (const Array* input : inputs) values.push_back(*input);

  for (const Fused::Node& node : instruction.nodes) {
    SmallVector<Array, 3> arguments;
    for (const uint32_t value : node.arguments) {
      const bool repeats =
          instruction.extent_of(value).level == Level::segments && node.over.level == Level::rows;
      const Array& own = values[value];
      arguments.push_back((repeats ? repeat_rows(move_to(own, device), grid.offsets) : own)
                              .broadcast_to(grid.shape(node.over)));
    }
    SmallVector<const Array*, 3> operands;
    for (const Array& argument : arguments) operands.push_back(&argument);

    Array result(grid.shape(node.extent), node.dtype, device);
    if (const auto* reducer = std::get_if<Reducer>(&node.work)) {
      const bool dots = sums_products(*reducer);
      const Array terms =
          dots ? map(product_in(*reducer), arguments[0], arguments[1]) : arguments[0];
      const Reducer how = dots ? Reducer::sum : *reducer;
      result = node.extent.level == Level::segments && node.over.level == Level::rows
                   ? reduce_segments(how, terms, grid.offsets)
                   : reduce(how, terms, result.shape());
    } else if (const auto* formula = std::get_if<Map>(&node.work)) {
      map_into(result, formula->formula, {operands.data(), operands.size()});
    } else {
      copy(result, arguments[0]);
    }
    if (node.output >= 0) copy(*outputs[node.output], result);
    values.push_back(std::move(result));
  }
}

}  // namespace spool::detail::kernels
