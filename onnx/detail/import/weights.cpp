#include <spool/onnx/detail/import/weights.h>

#include <algorithm>

namespace spool::detail::onnx::importing {
namespace {

bool is_listed(std::string_view op, std::string_view ops) {
  return fmt::format(" {} ", ops).find(fmt::format(" {} ", op)) != std::string::npos;
}

bool is_weight_input(const std::string& op, size_t input) {
  if (is_listed(op, "Gemm MatMul Einsum")) return true;
  if (op == "Gather") return input == 0;
  if (is_listed(op, "RNN GRU LSTM")) return (input >= 1 && input <= 3) || input == 7;
  return (input == 1 || input == 2) &&
         is_listed(op,
                   "Conv ConvTranspose PRelu BatchNormalization InstanceNormalization "
                   "LayerNormalization GroupNormalization RMSNormalization");
}

// Exporters write a Linear or a norm in several nodes, whose scale and bias are a Mul and an Add.
enum class Awaits : uint8_t { nothing, bias, scale };

class WeightFinder {
 public:
  explicit WeightFinder(const Graph& graph) {
    for (const Initializer& each : graph.initializers) {
      const Shape& shape = each.value.shape();
      values_[each.name] = {true, {each.name}, std::ranges::count(shape, 1) + 1 >= shape.rank()};
    }
    for (const GraphNode& node : graph.nodes) {
      const Value result = follow(node);
      for (const std::string& name : node.outputs) values_[name] = result;
    }
  }

  std::set<std::string> weights;

 private:
  struct Value {
    bool is_fixed = false;                  // no input of the graph bears on it
    std::vector<std::string> sources = {};  // the initializers that it only rearranges
    bool is_vector = false;
    Awaits awaits = Awaits::nothing;
  };

  Value follow(const GraphNode& node) {
    std::vector<Value> in;
    in.reserve(node.inputs.size());
    for (const std::string& name : node.inputs)
      in.push_back(name.empty() ? Value{true} : values_[name]);
    if (std::ranges::all_of(in, &Value::is_fixed)) return of_fixed(node, in);
    if (is_listed(node.op, "Reshape Transpose Cast Identity Squeeze Unsqueeze Flatten Expand"))
      return {.sources = in[0].sources, .is_vector = in[0].is_vector, .awaits = in[0].awaits};

    bool has_weight = false;
    for (size_t i = 0; i < in.size(); ++i) has_weight |= is_weight_input(node.op, i) && take(in[i]);
    if (has_weight && is_listed(node.op, "MatMul Einsum")) return {.awaits = Awaits::bias};
    if (node.op == "InstanceNormalization" || node.op == "Reciprocal")
      return {.awaits = Awaits::scale};
    if (in.size() != 2) return {};
    if (node.op == "Div") return {.awaits = in[1].is_fixed ? Awaits::nothing : Awaits::scale};
    for (const size_t i : {0, 1}) {
      const Value& other = in[1 - i];
      if (node.op == "Add" && in[i].awaits == Awaits::bias && other.is_vector) take(other);
      if (node.op != "Mul" || in[i].awaits != Awaits::scale) continue;
      if (other.sources.empty()) return {.awaits = Awaits::scale};
      if (other.is_vector && take(other)) return {.awaits = Awaits::bias};
    }
    return {};
  }

  static Value of_fixed(const GraphNode& node, const std::vector<Value>& in) {
    Value result = {true};
    if (in.empty() || !is_listed(node.op,
                                 "Reshape Transpose Cast Identity Squeeze Unsqueeze Flatten "
                                 "Slice Split Concat Gather Expand"))
      return result;
    for (const Value& each : std::span(in).first(node.op == "Concat" ? in.size() : 1))
      result.sources.insert(result.sources.end(), each.sources.begin(), each.sources.end());
    std::ranges::sort(result.sources);
    result.sources.erase(std::ranges::unique(result.sources).begin(), result.sources.end());
    result.is_vector = in[0].is_vector;
    return result;
  }

  bool take(const Value& value) {
    weights.insert(value.sources.begin(), value.sources.end());
    return !value.sources.empty();
  }

  std::map<std::string, Value> values_;
};

}  // namespace

std::set<std::string> find_weights(const Graph& graph) {
  std::set<std::string> weights = WeightFinder(graph).weights;
  for (const Initializer& each : graph.initializers) {
    if (each.trains == true) weights.insert(each.name);
    if (each.trains == false) weights.erase(each.name);
  }
  return weights;
}

}  // namespace spool::detail::onnx::importing
