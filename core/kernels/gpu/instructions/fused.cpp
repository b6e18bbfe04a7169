// A Fused is printed as one kernel, in which a team of threads takes each row.
#include <spool/core/kernels/gpu/call.h>
#include <spool/core/kernels/gpu/expression.h>
#include <spool/core/kernels/gpu/run.h>

#include <fmt/format.h>

#include <algorithm>

namespace spool::detail::kernels::gpu {
namespace {

// Value i is the variable `v<i>`. Those with one column are worked out once for a row. The others
// are worked out in each loop over the row that needs them: one for each reduction, and the last.
class GroupPrinter {
 public:
  GroupPrinter(const Fused& fused, Operands inputs, Operands outputs, DType dtype)
      : fused_(fused), inputs_(inputs), outputs_(outputs), dtype_(dtype) {}

  std::string parameters() const {
    std::string text;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      text += inputs_[i]->device().is_cpu()
                  ? fmt::format(", A in{}", i)
                  : fmt::format(", ROWS(const {}, in{})", type_of(*inputs_[i]), i);
    }
    for (size_t i = 0; i < outputs_.size(); ++i)
      text += fmt::format(", ROWS({}, out{})", type_of(*outputs_[i]), i);
    return text;
  }

  std::string body() const {
    std::string text;
    std::vector<uint32_t> stored;
    for (uint32_t value = 0; value < inputs_.size() + fused_.nodes.size(); ++value) {
      const Fused::Node* node = node_of(value);
      if (node && node->output >= 0) stored.push_back(value);
      if (node && node->reduces()) {
        text += reduction(value, *node);
      } else if (!fused_.extent_of(value).wide) {
        text += definition(value);
      }
    }
    std::string wide;
    std::string narrow;
    for (const uint32_t value : stored)
      (fused_.extent_of(value).wide ? wide : narrow) += store(value);
    if (!wide.empty()) text += fmt::format("ALONG_ROW {{ {}{}}} ", wide_definitions(stored), wide);
    // The team's other threads may still have to read what is overwritten.
    if (!narrow.empty() && fused_.grid.columns > 1) text += "BARRIER(); ";
    return narrow.empty() ? text : text + fmt::format("if (is_row && lane == 0) {{ {}}}", narrow);
  }

 private:
  static std::string_view type_of(const Array& x) {
    return x.dtype() == DType::boolean ? "u8" : "T";
  }

  const Fused::Node* node_of(uint32_t value) const {
    return value < inputs_.size() ? nullptr : &fused_.nodes[value - inputs_.size()];
  }

  static std::string element(std::string_view name, size_t index, Extent extent) {
    constexpr std::array rows = {"0", "segment", "row"};
    return fmt::format("CELL({}{}, {}, {})", name, index,
                       rows.at(static_cast<size_t>(extent.level)), extent.wide ? "column" : "0");
  }

  // A block in which x0, x1 and x2 are the arguments.
  static std::string with_arguments(const Fused::Node& node, std::string_view statement) {
    std::string text = "{ ";
    for (size_t i = 0; i < node.arguments.size(); ++i)
      text += fmt::format("const A x{} = v{}; ", i, node.arguments[i]);
    return fmt::format("{}{} }} ", text, statement);
  }

  std::string definition(uint32_t value) const {
    const Fused::Node* node = node_of(value);
    if (!node) {
      return fmt::format("const A v{} = (A){}; ", value,
                         inputs_[value]->device().is_cpu()
                             ? fmt::format("in{}", value)
                             : element("in", value, fused_.inputs[value]));
    }
    std::string expression = node->dtype == DType::boolean ? "x0 != 0" : "x0";
    if (const auto* map = std::get_if<Map>(&node->work))
      expression = print_formula(map->formula, dtype_).text;
    return fmt::format("A v{}; {}", value,
                       with_arguments(*node, fmt::format("v{} = (A)({});", value, expression)));
  }

  std::string wide_definitions(std::span<const uint32_t> wanted) const {
    std::vector<bool> needed(inputs_.size() + fused_.nodes.size());
    for (const uint32_t value : wanted) needed[value] = true;
    std::string text;
    for (auto value = static_cast<uint32_t>(needed.size()); value-- > 0;) {
      if (!needed[value] || !fused_.extent_of(value).wide) continue;
      text.insert(0, definition(value));
      if (const Fused::Node* node = node_of(value)) {
        for (const uint32_t argument : node->arguments) needed[argument] = true;
      }
    }
    return text;
  }

  std::string reduction(uint32_t value, const Fused::Node& node) const {
    const Reducer reducer = std::get<Reducer>(node.work);
    const std::string_view combine = reducer == Reducer::max       ? "maximum"
                                     : reducer == Reducer::min     ? "minimum"
                                     : reducer == Reducer::product ? "times"
                                                                   : "plus";
    const std::string term = fmt::format("v{0} = {1}(v{0}, {2});", value, combine,
                                         reducer == Reducer::dot     ? "x0 * x1"
                                         : reducer == Reducer::chain ? "x0 == (A)0 ? (A)0 : x0 * x1"
                                                                     : "x0");
    return fmt::format("A v{0} = (A){1}; ALONG_ROW {{ {2}{3}}} FOLD(v{0}, {4}) ", value,
                       print_identity(reducer, dtype_),
                       wide_definitions({node.arguments.data(), node.arguments.size()}),
                       with_arguments(node, term), combine);
  }

  std::string store(uint32_t value) const {
    const Fused::Node& node = *node_of(value);
    return fmt::format("{}{} = ({})v{}; ", node.extent.level == Level::one ? "if (row == 0) " : "",
                       element("out", node.output, node.extent), type_of(*outputs_[node.output]),
                       value);
  }

  const Fused& fused_;
  Operands inputs_, outputs_;
  DType dtype_;
};

DType floating_dtype_of(const Fused& fused, Operands inputs) {
  for (uint32_t value = 0; value < inputs.size() + fused.nodes.size(); ++value) {
    if (is_floating(fused.dtype_of(value, inputs))) return fused.dtype_of(value, inputs);
  }
  return DType::f32;
}

}  // namespace

void run(Gpu& gpu, const Fused& instruction, Operands inputs, Operands outputs) {
  const Grid& grid = instruction.grid;
  Variant variant{"fused", "fused", floating_dtype_of(instruction, inputs)};
  const GroupPrinter printer(instruction, inputs, outputs, variant.type);
  variant.parameters = printer.parameters();
  variant.body = printer.body();

  const Array* guarded = *std::ranges::max_element(
      outputs, {}, [](const Array* output) { return output->storage().version(); });
  std::optional<Array> offsets;
  if (!grid.offsets.empty()) offsets = table(grid.offsets, guarded->device());
  Call call(gpu, variant);
  call.guard(*guarded)
      .dense({offsets ? &*offsets : nullptr})
      .integers({grid.count(Level::segments), grid.rows, grid.columns});
  for (const Operands& operands : {inputs, outputs}) {
    for (const Array* operand : operands) {
      if (operand->device().is_cpu()) {
        call.numbers({value_on_host(*operand)});
      } else {
        call.dense({operand}).integers({operand->stride(0)});
      }
    }
  }
  call.run(grid.rows, Teams(grid.rows, grid.columns, true));
}

}  // namespace spool::detail::kernels::gpu
