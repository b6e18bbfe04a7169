// Nothing here recurses. What may nest, a graph in an attribute or a type in a type, is passed over
// unread, and named as unsupported.

#include <spool/onnx/detail/wire/element_type.h>
#include <spool/onnx/detail/wire/order.h>
#include <spool/onnx/detail/wire/schema.h>
#include <spool/onnx/detail/wire/stored_tensor.h>
#include <spool/onnx/detail/wire/wire.h>

#include <algorithm>
#include <bit>
#include <set>

namespace spool::detail::onnx {
namespace {

// ONNX's own ops have two names for their domain.
std::string read_domain(Message& message) {
  const std::string_view domain = message.bytes();
  return std::string(domain == "ai.onnx" ? "" : domain);
}

// The version, if it is that of ONNX's own ops, or else 0.
int read_own_opset(Message message) {
  std::string domain;
  int64_t version = 0;
  while (const int field = message.next()) {
    if (field == schema::OperatorSet::domain) domain = read_domain(message);
    if (field == schema::OperatorSet::version) version = message.integer();
  }
  if (!domain.empty()) return 0;
  if (version < 1 || version > INT32_MAX) message.file().refuse("there is no opset {}", version);
  return static_cast<int>(version);
}

void read_metadata(Message message, std::map<std::string, std::string>& all) {
  std::string key, value;
  while (const int field = message.next()) {
    if (field == schema::Metadata::key) key = message.text();
    if (field == schema::Metadata::value) value = message.text();
  }
  all[key] = value;
}

// ---- Inputs and outputs

struct StoredPort {
  Port port;
  std::string_view unsupported = element_type(0).name;
};

Axis read_axis(Message message) {
  Axis axis;
  while (const int field = message.next()) {
    if (field == schema::Dimension::dim_value) axis = {std::max<int64_t>(message.integer(), -1)};
    if (field == schema::Dimension::dim_param) axis = {.name = message.text()};
  }
  return axis;
}

std::vector<Axis> read_axes(Message message) {
  std::vector<Axis> axes;
  while (const int field = message.next()) {
    if (field == schema::TensorShape::dim) axes.push_back(read_axis(message.message()));
    if (axes.size() > max_rank)
      message.file().refuse("an input or output has more than {} axes, which is the limit",
                            max_rank);
  }
  return axes;
}

void read_tensor_type(Message message, StoredPort& stored) {
  while (const int field = message.next()) {
    if (field == schema::TensorType::shape) stored.port.axes = read_axes(message.message());
    if (field == schema::TensorType::elem_type) {
      const ElementType type = element_type(message.integer());
      stored.unsupported = type.encoding ? "" : type.name;
      if (type.encoding) stored.port.dtype = type.encoding->dtype;
    }
  }
}

void read_port_type(Message message, StoredPort& stored) {
  while (const int field = message.next()) {
    switch (field) {
      case schema::Type::tensor: read_tensor_type(message.message(), stored); break;
      case schema::Type::sequence: stored.unsupported = "a sequence"; break;
      case schema::Type::map: stored.unsupported = "a map"; break;
      case schema::Type::sparse_tensor: stored.unsupported = "a sparse tensor"; break;
      case schema::Type::optional: stored.unsupported = "an optional value"; break;
      default: break;
    }
  }
}

StoredPort read_port(Message message) {
  StoredPort stored;
  while (const int field = message.next()) {
    if (field == schema::ValueInfo::name) stored.port.name = message.bytes();
    if (field == schema::ValueInfo::type) read_port_type(message.message(), stored);
  }
  return stored;
}

// ---- Nodes

std::pair<std::string, Attribute> read_attribute(Message message, ExternalData& external) {
  std::string name, text;
  int64_t type = 0, integer = 0;
  float real = 0;
  StoredTensor tensor{.name = "", .unsupported = "no value"};
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  const auto add_integer = [&](uint64_t bits) {
    message.file().count_parts();
    integers.push_back(static_cast<int64_t>(bits));
  };
  const auto add_real = [&](uint64_t bits) {
    message.file().count_parts();
    reals.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  };
  while (const int field = message.next()) {
    switch (field) {
      case schema::Attribute::name: name = message.bytes(); break;
      case schema::Attribute::type: type = message.integer(); break;
      case schema::Attribute::f: real = message.real(); break;
      case schema::Attribute::i: integer = message.integer(); break;
      case schema::Attribute::s: text = message.bytes(); break;
      case schema::Attribute::t: tensor = read_stored_tensor(message.message(), external); break;
      case schema::Attribute::floats: message.numbers(WireType::fixed32, add_real); break;
      case schema::Attribute::ints: message.numbers(WireType::varint, add_integer); break;
      case schema::Attribute::strings: texts.push_back(message.text()); break;
      default: break;
    }
  }
  // The type decides, since a writer may leave out a zero or an empty list.
  switch (type) {
    case schema::AttributeType::f: return {name, real};
    case schema::AttributeType::i: return {name, integer};
    case schema::AttributeType::s: return {name, std::move(text)};
    case schema::AttributeType::t:
      if (tensor.value.defined()) return {name, tensor.value};
      return {name, Opaque{std::string(tensor.unsupported)}};
    case schema::AttributeType::floats: return {name, std::move(reals)};
    case schema::AttributeType::ints: return {name, std::move(integers)};
    case schema::AttributeType::strings: return {name, std::move(texts)};
    case schema::AttributeType::graph: return {name, Opaque{"a graph"}};
    case schema::AttributeType::graphs: return {name, Opaque{"graphs"}};
    case schema::AttributeType::tensors: return {name, Opaque{"tensors"}};
    case schema::AttributeType::sparse_tensor: return {name, Opaque{"a sparse tensor"}};
    default: return {name, Opaque{"a value of another kind"}};
  }
}

GraphNode read_node(Message message, ExternalData& external) {
  GraphNode node;
  while (const int field = message.next()) {
    switch (field) {
      case schema::Node::op_type: node.op = message.bytes(); break;
      case schema::Node::name: node.name = message.bytes(); break;
      case schema::Node::domain: node.domain = read_domain(message); break;
      case schema::Node::input: node.inputs.push_back(message.text()); break;
      case schema::Node::output: node.outputs.push_back(message.text()); break;
      case schema::Node::attribute: {
        const auto [at, is_new] =
            node.attributes.insert(read_attribute(message.message(), external));
        if (!is_new) message.file().refuse("a node has the attribute {:?} twice", at->first);
        break;
      }
      default: break;
    }
  }
  if (node.op.empty()) message.file().refuse("a node names no op");
  return node;
}

// ---- The graph

StoredTensor read_sparse_tensor(Message message, ExternalData& external) {
  StoredTensor stored{.name = "", .unsupported = "a sparse tensor"};
  while (const int field = message.next()) {
    if (field == schema::SparseTensor::values)
      stored.name = read_stored_tensor(message.message(), external).name;
  }
  return stored;
}

void read_graph_fields(Message message, ExternalData& external, Graph& graph) {
  const auto note = [&](std::string_view role, const std::string& name, std::string_view held) {
    if (!held.empty())
      graph.unsupported.push_back(fmt::format("the {} {:?} holds {}", role, name, held));
  };
  const auto add_port = [&](std::string_view role, std::vector<Port>& ports) {
    StoredPort stored = read_port(message.message());
    if (stored.port.name.empty()) message.file().refuse("an {} has no name", role);
    note(role, stored.port.name, stored.unsupported);
    ports.push_back(std::move(stored.port));
  };
  const Tensor nothing(Array({0}, DType::f32));
  const auto add_initializer = [&](const StoredTensor& stored) {
    if (stored.name.empty()) message.file().refuse("an initializer has no name");
    note("initializer", stored.name, stored.unsupported);
    graph.initializers.push_back({stored.name, stored.value.defined() ? stored.value : nothing});
  };
  while (const int field = message.next()) {
    switch (field) {
      case schema::Graph::node:
        graph.nodes.push_back(read_node(message.message(), external));
        break;
      case schema::Graph::initializer:
        add_initializer(read_stored_tensor(message.message(), external));
        break;
      case schema::Graph::sparse_initializer:
        add_initializer(read_sparse_tensor(message.message(), external));
        break;
      case schema::Graph::input: add_port("input", graph.inputs); break;
      case schema::Graph::output: add_port("output", graph.outputs); break;
      default: break;
    }
  }
}

// Older files list each initializer among the inputs too.
void drop_initialized_inputs(Graph& graph) {
  std::set<std::string_view> names;
  for (const Initializer& initializer : graph.initializers) names.insert(initializer.name);
  std::erase_if(graph.inputs, [&](const Port& input) { return names.contains(input.name); });
}

}  // namespace

Graph read_graph(const std::filesystem::path& path) {
  MessageFile file("onnx::load", path.string());
  ExternalData external(file, path);
  Graph graph;
  std::map<std::string, std::string> metadata;
  read_message(file, [&](Message model) {
    while (const int field = model.next()) {
      if (field == schema::Model::metadata) read_metadata(model.message(), metadata);
      if (field == schema::Model::graph) read_graph_fields(model.message(), external, graph);
      if (field == schema::Model::opset_import)
        graph.opset = std::max(graph.opset, read_own_opset(model.message()));
    }
  });
  if (graph.outputs.empty())
    file.refuse_format("it has no graph with an output: it is cut short, or no ONNX model");
  // A file that has only other domains' ops needs none, and is refused for those ops instead.
  const auto is_foreign = [](const GraphNode& node) { return !node.domain.empty(); };
  if (graph.opset == 0 && std::ranges::none_of(graph.nodes, is_foreign))
    file.refuse("it names no opset for ONNX's ops: it is cut short, or damaged");
  for (Initializer& each : graph.initializers) {
    const auto said = metadata.find(std::string(schema::Metadata::trains) + each.name);
    if (said != metadata.end()) each.trains = said->second == "1";
  }
  drop_initialized_inputs(graph);
  put_in_order(graph, file);
  return graph;
}

Tensor read_tensor(const std::filesystem::path& path) {
  MessageFile file("onnx::load", path.string());
  ExternalData external(file, path);
  StoredTensor stored;
  read_message(file, [&](Message message) { stored = read_stored_tensor(message, external); });
  if (!stored.value.defined()) file.refuse("it holds {}, which spool cannot", stored.unsupported);
  return stored.value;
}

}  // namespace spool::detail::onnx
