#include <spool/onnx/detail/wire/order.h>

#include <map>
#include <optional>
#include <string_view>

namespace spool::detail::onnx {
namespace {

// For each name, the node that gives it. Inputs and initializers have none.
using NameSources = std::map<std::string_view, std::optional<size_t>>;

std::string node_in_file(const GraphNode& node, size_t index) {
  return node.name.empty() ? fmt::format("node {} ({:?})", index, node.op)
                           : fmt::format("the node {:?} ({:?})", node.name, node.op);
}

NameSources find_name_sources(const Graph& graph, const InputFile& file) {
  NameSources sources;
  const auto add = [&](const std::string& name, std::optional<size_t> node) {
    if (sources.emplace(name, node).second) return;
    if (!node) file.refuse("the name {:?} has two sources among the inputs and initializers", name);
    file.refuse("the name {:?} has two sources: the second is {}", name,
                node_in_file(graph.nodes[*node], *node));
  };
  for (const Port& input : graph.inputs) add(input.name, std::nullopt);
  for (const Initializer& initializer : graph.initializers) add(initializer.name, std::nullopt);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty()) add(name, i);
    }
  }
  return sources;
}

// A depth-first walk, with a stack of its own since a chain may be as long as the graph.
std::vector<size_t> order_of_nodes(const std::vector<GraphNode>& nodes, const NameSources& sources,
                                   const InputFile& file) {
  enum class State : uint8_t { unseen, waiting, placed };
  std::vector<State> states(nodes.size(), State::unseen);
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> stack;  // a node, and how many of its inputs are ready
  const auto visit = [&](size_t node) {
    if (states[node] != State::unseen) return;
    states[node] = State::waiting;
    stack.emplace_back(node, 0);
  };
  for (size_t first = 0; first < nodes.size(); ++first) {
    for (visit(first); !stack.empty();) {
      const auto [node, ready] = stack.back();
      if (ready == nodes[node].inputs.size()) {
        states[node] = State::placed;
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      const std::string& name = nodes[node].inputs[stack.back().second++];
      if (name.empty()) continue;
      const auto source = sources.find(name);
      if (source == sources.end()) {
        file.refuse("{} reads {:?}, which is missing: no input, initializer or node gives it",
                    node_in_file(nodes[node], node), name);
      }
      if (!source->second) continue;
      if (states[*source->second] == State::waiting) {
        file.refuse("the graph has a cycle: {} reads {:?}, which depends on its own result",
                    node_in_file(nodes[node], node), name);
      }
      visit(*source->second);
    }
  }
  return order;
}

}  // namespace

void put_in_order(Graph& graph, const InputFile& file) {
  const NameSources sources = find_name_sources(graph, file);
  const std::vector<size_t> order = order_of_nodes(graph.nodes, sources, file);
  for (const Port& output : graph.outputs) {
    if (!sources.contains(output.name))
      file.refuse("the output {:?} is missing: no input, initializer or node gives it",
                  output.name);
  }
  std::vector<GraphNode> nodes;
  nodes.reserve(order.size());
  for (const size_t index : order) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

}  // namespace spool::detail::onnx
