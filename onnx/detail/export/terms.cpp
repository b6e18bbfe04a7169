#include <spool/onnx/detail/export/terms.h>
#include <spool/onnx/detail/wire/element_type.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>

#include <fmt/ranges.h>

namespace spool::detail::exporting {
namespace {

// A handle of the graph's own.
Tensor on_the_host(const Tensor& value) {
  return Tensor(contiguous(to(value.detach(), Device())).array());
}

// The same for two nodes only if they give the same results.
std::string meaning_of(const onnx::GraphNode& node) {
  std::string text = fmt::format("{} {}", node.op, node.inputs);
  for (const auto& [name, attribute] : node.attributes) {
    text += " " + name + "=";
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::same_as<T, Tensor>) {
            text += fmt::format("{} {} ", value.dtype(), value.shape());
            text.append(value.array().template data<char>(),
                        value.numel() * spool::size_of(value.dtype()));
          } else if constexpr (!std::same_as<T, onnx::Opaque>) {
            text += fmt::format("{}", value);
          }
        },
        attribute);
  }
  return text;
}

// Each draw counts, since it moves the stream on for the next.
bool draws(const onnx::GraphNode& node) { return node.op.starts_with("Random"); }

const Term& first_term(const std::vector<Part>& parts) {
  const auto found = std::ranges::find_if(
      parts, [](const Part& part) { return std::holds_alternative<Term>(part.value); });
  return std::get<Term>(parts.at(found - parts.begin()).value);
}

}  // namespace

std::string meaning_of(const onnx::Graph& graph) {
  std::string text;
  for (const onnx::GraphNode& node : graph.nodes) text += meaning_of(node);
  for (const onnx::Port& port : graph.outputs) {
    for (const onnx::Axis& axis : port.axes.value_or(std::vector<onnx::Axis>()))
      text += fmt::format(" {} {}", axis.size, axis.name);
  }
  return text;
}

void Builder::reserve(const std::string& name) {
  if (name.empty() || !names_.insert(name).second)
    throw ValueError("onnx::save: the name {:?} of an input or output is empty or taken", name);
}

std::string Builder::fresh_name(const std::string& wish) {
  std::string name = wish;
  while (!names_.insert(name).second) name = fmt::format("{}_{}", wish, ++repeats_[wish]);
  return name;
}

std::vector<Term> Builder::add(onnx::GraphNode node, DType dtype, size_t outputs) {
  std::vector<std::string>& names = known_[fmt::format("{} {}", outputs, meaning_of(node))];
  if (names.empty() || draws(node)) {
    const std::string wish = fmt::format("{}/{}", prefix_, node.op);
    for (size_t i = 0; i < outputs; ++i) node.outputs.push_back(fresh_name(wish));
    names = node.outputs;
    node.name = names[0];
    graph_.nodes.push_back(std::move(node));
  }
  std::vector<Term> results;
  results.reserve(outputs);
  for (const std::string& name : names) results.push_back({this, name, dtype});
  return results;
}

Term Builder::constant(const Tensor& value) {
  return add({.op = "Constant", .attributes = {{"value", on_the_host(value)}}}, value.dtype())[0];
}

Term Builder::number(Scalar value, DType dtype) { return constant(full({}, value, dtype)); }

Term Builder::list(const Ints& values) { return constant(from_vector(values)); }

Term Builder::initializer(const std::string& name, const Tensor& value) {
  graph_.initializers.push_back({fresh_name(name), on_the_host(value), value.requires_grad()});
  return {this, graph_.initializers.back().name, value.dtype()};
}

onnx::Graph Builder::finish(std::vector<onnx::Port> inputs, std::vector<onnx::Port> outputs,
                            const std::vector<Term>& results) {
  std::set<std::string> needed;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = outputs[i].name;
    graph_.nodes.push_back({"Identity", {results[i].name}, {name}, {}, name});
    needed.insert(name);
  }
  std::vector<onnx::GraphNode> kept;
  for (size_t i = graph_.nodes.size(); i-- > 0;) {
    onnx::GraphNode& node = graph_.nodes[i];
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (!draws(node) && std::ranges::none_of(node.outputs, is_needed)) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  std::erase_if(graph_.initializers, [&](const auto& each) { return !needed.contains(each.name); });
  return {
      opset, std::move(inputs), std::move(outputs), std::move(graph_.initializers), std::move(kept),
      {}};
}

Term beside(const Term& model, const Part& part) {
  if (const auto* list = std::get_if<Ints>(&part.value)) return model.builder->list(*list);
  if (const auto* number = std::get_if<Scalar>(&part.value))
    return model.builder->number(*number, model.dtype);
  return std::get<Term>(part.value);
}

std::vector<Term> nodes(std::string_view op, const std::vector<Part>& inputs, size_t outputs,
                        Attributes attributes) {
  const Term& model = first_term(inputs);
  onnx::GraphNode made{.op = std::string(op), .attributes = std::move(attributes)};
  for (const Part& part : inputs) made.inputs.push_back(beside(model, part).name);
  return model.builder->add(std::move(made), model.dtype, outputs);
}

Term node(std::string_view op, const std::vector<Part>& inputs, Attributes attributes) {
  return nodes(op, inputs, 1, std::move(attributes))[0];
}

Term typed(Term term, DType dtype) {
  term.dtype = dtype;
  return term;
}

Term operator+(const Part& a, const Part& b) { return node("Add", {a, b}); }
Term operator-(const Part& a, const Part& b) { return node("Sub", {a, b}); }
Term operator*(const Part& a, const Part& b) { return node("Mul", {a, b}); }
Term operator/(const Part& a, const Part& b) { return node("Div", {a, b}); }
Term operator<(const Part& a, const Part& b) { return typed(node("Less", {a, b}), DType::boolean); }
Term operator>(const Part& a, const Part& b) { return b < a; }
Term is_equal(const Part& a, const Part& b) { return typed(node("Equal", {a, b}), DType::boolean); }

Term choice(const Term& condition, const Part& a, const Part& b) {
  const Term model = first_term({a, b});
  const Term first = numeric(beside(model, a));
  const Term chosen = node("Where", {condition, first, numeric(beside(model, b))});
  return as(typed(chosen, first.dtype), model.dtype);
}

int64_t element_type(DType dtype) { return onnx::element_type_number(dtype); }

Term as(const Term& x, DType dtype) {
  return x.dtype == dtype ? x : typed(node("Cast", {x}, {{"to", element_type(dtype)}}), dtype);
}

Term numeric(const Term& x) {
  return x.dtype == DType::boolean || x.dtype == DType::u8 ? as(x, DType::i32) : x;
}

Term size_of(const Term& x, int64_t axis) { return taken(shape_of(x), axis); }

Term shape_of(const Term& x, int64_t first_axis, int64_t end_axis) {
  Attributes range;
  if (first_axis != 0) range["start"] = first_axis;
  if (end_axis != to_end) range["end"] = end_axis;
  return typed(node("Shape", {x}, std::move(range)), DType::i64);
}

Term list_of(const std::vector<Part>& sizes) {
  std::vector<Part> parts;
  for (const Part& size : sizes) {
    if (const auto* number = std::get_if<Scalar>(&size.value)) {
      parts.emplace_back(Ints{number->to<int64_t>()});
    } else {
      parts.emplace_back(unsqueezed(std::get<Term>(size.value), {0}));
    }
  }
  return joined(parts);
}

Term joined(const std::vector<Part>& parts, int64_t axis) {
  return parts.size() == 1 ? first_term(parts) : node("Concat", parts, {{"axis", axis}});
}

Term filled(const Term& shape, Scalar value, DType dtype) {
  return node("Expand", {shape.builder->number(value, dtype), shape});
}

Term up_to(const Term& count) { return node("Range", {0, count, 1}); }

Term reshaped(const Term& x, const Part& shape) {
  return node("Reshape", {x, shape}, {{"allowzero", 1}});
}

Term unsqueezed(const Term& x, const Ints& axes) {
  return axes.empty() ? x : node("Unsqueeze", {x, axes});
}

Term squeezed(const Term& x, const Ints& axes) {
  return axes.empty() ? x : node("Squeeze", {x, axes});
}

Term along(const Term& list, int axis, int rank) {
  Ints others;
  for (int other = 0; other < rank; ++other) {
    if (other != axis) others.push_back(other);
  }
  return unsqueezed(list, others);
}

Term sliced(const Term& x, int64_t axis, int64_t start, int64_t stop) {
  return node("Slice", {x, Ints{start}, Ints{stop}, Ints{axis}});
}

Term taken(const Term& x, const Part& indices, int64_t axis) {
  return node("Gather", {x, as(beside(typed(x, DType::i64), indices), DType::i64)},
              {{"axis", axis}});
}

Term scattered(const Term& x, const Term& indices, const Term& values, std::string reduction,
               int64_t axis) {
  return node("ScatterElements", {numeric(x), as(indices, DType::i64), numeric(values)},
              {{"axis", axis}, {"reduction", std::move(reduction)}});
}

Term reduced(std::string_view op, const Term& x, const Ints& axes, bool keepdims) {
  return axes.empty() ? x : node(op, {x, axes}, {{"keepdims", keepdims ? 1 : 0}});
}

}  // namespace spool::detail::exporting
