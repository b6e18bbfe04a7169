#include <spool/onnx/detail/wire/draft.h>
#include <spool/onnx/detail/wire/element_type.h>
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

Draft draft_tensor(std::string_view name, const Tensor& tensor) {
  Draft draft;
  for (const int64_t size : tensor.shape()) draft.integer(schema::Tensor::dims, size);
  draft.integer(schema::Tensor::data_type, element_type_number(tensor.dtype()));
  if (!name.empty()) draft.text(schema::Tensor::name, name);
  draft.elements(schema::Tensor::raw_data, tensor.array());
  return draft;
}

Draft draft_port(const Port& port) {
  Draft tensor;
  tensor.integer(schema::TensorType::elem_type, element_type_number(port.dtype));
  if (port.axes) {
    Draft shape;
    for (const Axis& axis : *port.axes) {
      Draft dimension;
      if (axis.size >= 0) {
        dimension.integer(schema::Dimension::dim_value, axis.size);
      } else if (!axis.name.empty()) {
        dimension.text(schema::Dimension::dim_param, axis.name);
      }
      shape.message(schema::TensorShape::dim, dimension);
    }
    tensor.message(schema::TensorType::shape, shape);
  }
  return Draft()
      .text(schema::ValueInfo::name, port.name)
      .message(schema::ValueInfo::type, Draft().message(schema::Type::tensor, tensor));
}

// Each call adds an attribute's value, and gives its type.
struct AttributeDrafter {
  Draft& draft;

  int operator()(int64_t value) const {
    draft.integer(schema::Attribute::i, value);
    return schema::AttributeType::i;
  }
  int operator()(float value) const {
    draft.real(schema::Attribute::f, value);
    return schema::AttributeType::f;
  }
  int operator()(const std::string& value) const {
    draft.text(schema::Attribute::s, value);
    return schema::AttributeType::s;
  }
  int operator()(const Tensor& value) const {
    draft.message(schema::Attribute::t, draft_tensor("", value));
    return schema::AttributeType::t;
  }
  int operator()(const std::vector<int64_t>& values) const {
    for (const int64_t value : values) draft.integer(schema::Attribute::ints, value);
    return schema::AttributeType::ints;
  }
  int operator()(const std::vector<float>& values) const {
    for (const float value : values) draft.real(schema::Attribute::floats, value);
    return schema::AttributeType::floats;
  }
  int operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) draft.text(schema::Attribute::strings, value);
    return schema::AttributeType::strings;
  }
  int operator()(const Opaque& value) const {
    throw ValueError("onnx::save: cannot write an attribute that holds {}", value.kind);
  }
};

Draft draft_node(const GraphNode& node) {
  Draft draft;
  for (const std::string& name : node.inputs) draft.text(schema::Node::input, name);
  for (const std::string& name : node.outputs) draft.text(schema::Node::output, name);
  if (!node.name.empty()) draft.text(schema::Node::name, node.name);
  draft.text(schema::Node::op_type, node.op);
  for (const auto& [name, value] : node.attributes) {
    Draft attribute;
    attribute.text(schema::Attribute::name, name);
    const int type = std::visit(AttributeDrafter{attribute}, value);
    draft.message(schema::Node::attribute, attribute.integer(schema::Attribute::type, type));
  }
  if (!node.domain.empty()) draft.text(schema::Node::domain, node.domain);
  return draft;
}

Draft draft_graph(const Graph& graph) {
  Draft draft;
  for (const GraphNode& node : graph.nodes) draft.message(schema::Graph::node, draft_node(node));
  draft.text(schema::Graph::name, "main");
  for (const auto& [name, value] : graph.initializers)
    draft.message(schema::Graph::initializer, draft_tensor(name, value));
  for (const Port& port : graph.inputs) draft.message(schema::Graph::input, draft_port(port));
  for (const Port& port : graph.outputs) draft.message(schema::Graph::output, draft_port(port));
  return draft;
}

}  // namespace

void write_graph(const std::filesystem::path& path, const Graph& graph) {
  Draft model;
  model.integer(schema::Model::ir_version, ir_version_for(graph.opset))
      .text(schema::Model::producer_name, "spool")
      .text(schema::Model::producer_version, SPOOL_VERSION)
      .message(schema::Model::graph, draft_graph(graph));
  std::set<std::string_view> domains = {""};
  for (const GraphNode& node : graph.nodes) domains.insert(node.domain);
  for (const std::string_view domain : domains) {
    model.message(schema::Model::opset_import,
                  Draft()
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
