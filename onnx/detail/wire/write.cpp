#include <spool/onnx/detail/wire/element_type.h>
#include <spool/onnx/detail/wire/message_builder.h>
#include <spool/onnx/detail/wire/schema.h>
#include <spool/onnx/detail/wire/wire.h>
#include <spool/version.h>

#include <algorithm>
#include <array>
#include <set>

namespace spool::detail::onnx {
namespace {

// Runtimes refuse a format that is newer than they are, so this is the oldest that has the opset.
// Before version 4, every initializer had to be an input too.
int64_t ir_version_for(int opset) {
  constexpr std::array first_opsets_from_version_5 = {10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 4 + std::ranges::count_if(first_opsets_from_version_5,
                                   [&](int first) { return first <= opset; });
}

MessageBuilder tensor_message(std::string_view name, const Tensor& tensor) {
  MessageBuilder built;
  for (const int64_t size : tensor.shape()) built.integer(schema::Tensor::dims, size);
  built.integer(schema::Tensor::data_type, element_type_number(tensor.dtype()));
  if (!name.empty()) built.text(schema::Tensor::name, name);
  built.elements(schema::Tensor::raw_data, tensor.array());
  return built;
}

MessageBuilder port_message(const Port& port) {
  MessageBuilder tensor;
  tensor.integer(schema::TensorType::elem_type, element_type_number(port.dtype));
  if (port.axes) {
    MessageBuilder shape;
    for (const Axis& axis : *port.axes) {
      MessageBuilder dimension;
      if (axis.size >= 0) {
        dimension.integer(schema::Dimension::dim_value, axis.size);
      } else if (!axis.name.empty()) {
        dimension.text(schema::Dimension::dim_param, axis.name);
      }
      shape.message(schema::TensorShape::dim, dimension);
    }
    tensor.message(schema::TensorType::shape, shape);
  }
  return MessageBuilder()
      .text(schema::ValueInfo::name, port.name)
      .message(schema::ValueInfo::type, MessageBuilder().message(schema::Type::tensor, tensor));
}

// Each call adds an attribute's value, and gives its type.
struct AttributeWriter {
  MessageBuilder& built;

  int operator()(int64_t value) const {
    built.integer(schema::Attribute::i, value);
    return schema::AttributeType::i;
  }
  int operator()(float value) const {
    built.real(schema::Attribute::f, value);
    return schema::AttributeType::f;
  }
  int operator()(const std::string& value) const {
    built.text(schema::Attribute::s, value);
    return schema::AttributeType::s;
  }
  int operator()(const Tensor& value) const {
    built.message(schema::Attribute::t, tensor_message("", value));
    return schema::AttributeType::t;
  }
  int operator()(const std::vector<int64_t>& values) const {
    for (const int64_t value : values) built.integer(schema::Attribute::ints, value);
    return schema::AttributeType::ints;
  }
  int operator()(const std::vector<float>& values) const {
    for (const float value : values) built.real(schema::Attribute::floats, value);
    return schema::AttributeType::floats;
  }
  int operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) built.text(schema::Attribute::strings, value);
    return schema::AttributeType::strings;
  }
  int operator()(const Opaque& value) const {
    throw ValueError("onnx::save: cannot write an attribute that holds {}", value.kind);
  }
};

MessageBuilder node_message(const GraphNode& node) {
  MessageBuilder built;
  for (const std::string& name : node.inputs) built.text(schema::Node::input, name);
  for (const std::string& name : node.outputs) built.text(schema::Node::output, name);
  if (!node.name.empty()) built.text(schema::Node::name, node.name);
  built.text(schema::Node::op_type, node.op);
  for (const auto& [name, value] : node.attributes) {
    MessageBuilder attribute;
    attribute.text(schema::Attribute::name, name);
    const int type = std::visit(AttributeWriter{attribute}, value);
    built.message(schema::Node::attribute, attribute.integer(schema::Attribute::type, type));
  }
  if (!node.domain.empty()) built.text(schema::Node::domain, node.domain);
  return built;
}

MessageBuilder graph_message(const Graph& graph) {
  MessageBuilder built;
  for (const GraphNode& node : graph.nodes) built.message(schema::Graph::node, node_message(node));
  built.text(schema::Graph::name, "main");
  for (const auto& [name, value, trains] : graph.initializers)
    built.message(schema::Graph::initializer, tensor_message(name, value));
  for (const Port& port : graph.inputs) built.message(schema::Graph::input, port_message(port));
  for (const Port& port : graph.outputs) built.message(schema::Graph::output, port_message(port));
  return built;
}

}  // namespace

void write_graph(const std::filesystem::path& path, const Graph& graph) {
  MessageBuilder model;
  model.integer(schema::Model::ir_version, ir_version_for(graph.opset))
      .text(schema::Model::producer_name, "spool")
      .text(schema::Model::producer_version, SPOOL_VERSION)
      .message(schema::Model::graph, graph_message(graph));
  for (const Initializer& each : graph.initializers) {
    if (!each.trains) continue;
    model.message(
        schema::Model::metadata,
        MessageBuilder()
            .text(schema::Metadata::key, std::string(schema::Metadata::trains) + each.name)
            .text(schema::Metadata::value, *each.trains ? "1" : "0"));
  }
  std::set<std::string_view> domains = {""};
  for (const GraphNode& node : graph.nodes) domains.insert(node.domain);
  for (const std::string_view domain : domains) {
    model.message(schema::Model::opset_import,
                  MessageBuilder()
                      .text(schema::OperatorSet::domain, domain)
                      .integer(schema::OperatorSet::version, domain.empty() ? graph.opset : 1));
  }
  if (model.size() > schema::most_bytes) {
    throw ValueError(
        "onnx::save: cannot write {:?}: the model takes 2 GiB or more, which no ONNX file can "
        "hold, and spool writes no external data",
        path.string());
  }

  AtomicFile file("onnx::save", path.string());
  model.write(file);
  file.commit();
}

}  // namespace spool::detail::onnx
