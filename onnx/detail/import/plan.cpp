// Making a plan. run.cpp runs it.
#include <spool/onnx/detail/import/plan.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace spool::detail::onnx::importing {
namespace {

// Exporters may leave a node without a name, but not its result.
std::string label_of(const GraphNode& node) {
  if (!node.name.empty()) return node.name;
  const auto named = std::ranges::find_if_not(node.outputs, &std::string::empty);
  return named == node.outputs.end() ? "" : *named;
}

void check_arity(const Arity& arity, Binding& node) {
  if (node.inputs.size() > arity.most)
    node.refuse(fmt::format("with {} inputs", node.inputs.size()));
  if (node.output_count() > arity.outputs)
    node.refuse(fmt::format("with {} outputs", node.output_count()));
  const size_t needed = std::max(arity.least, arity.most == many ? node.inputs.size() : 0);
  for (size_t index = 0; index < needed; ++index) node.require_input(index);
}

}  // namespace

// Each trouble once, with the nodes that have it.
class Plan::ErrorList {
 public:
  void add(const std::string& trouble) { nodes_[trouble]; }

  void add(const std::string& trouble, const GraphNode& node) {
    auto& [first, count] = nodes_[trouble];
    if (count++ == 0) first = label_of(node);
  }

  void throw_if_any() const {
    if (nodes_.empty()) return;
    std::string list;
    for (const auto& [trouble, nodes] : nodes_) {
      const auto& [first, count] = nodes;
      list += "\n  " + trouble;
      if (count > 0) list += fmt::format(", at the node {:?}", first);
      if (count > 1) list += fmt::format(" and {} more", count - 1);
    }
    throw Unsupported("the model needs what spool does not have:{}", list);
  }

 private:
  std::map<std::string, std::pair<std::string, int>> nodes_;
};

Plan::Plan(const Graph& graph) : values_(1) {
  ErrorList troubles;
  for (const std::string& trouble : graph.unsupported) troubles.add(trouble);
  if (graph.opset > newest_opset)
    troubles.add(fmt::format("opset {}, where the newest is {}", graph.opset, newest_opset));

  for (const Port& port : graph.inputs) inputs_.push_back(add_value({port.name}));
  for (const auto& [name, value, trains] : graph.initializers)
    add_value({.name = name, .fixed = value, .is_initializer = true, .is_known = true});
  for (const GraphNode& node : graph.nodes) add_node(node, graph.opset, troubles);
  troubles.throw_if_any();

  const auto require_source = [&](const std::string& name) {
    if (!name.empty() && slot_of(name) == no_value)
      troubles.add(fmt::format("the value {:?}, which nothing gives", name));
  };
  for (const GraphNode& node : graph.nodes) std::ranges::for_each(node.inputs, require_source);
  for (const Port& port : graph.outputs) {
    require_source(port.name);
    outputs_.push_back(slot_of(port.name));
  }
  troubles.throw_if_any();
  find_host_values();
  find_last_uses();
}

Slot Plan::add_value(Value value) {
  if (!value.name.empty()) slots_[value.name] = values_.size();
  values_.push_back(std::move(value));
  return values_.size() - 1;
}

Slot Plan::slot_of(const std::string& name) const {
  const auto found = slots_.find(name);
  return found == slots_.end() ? no_value : found->second;
}

void Plan::add_node(const GraphNode& node, int opset, ErrorList& troubles) {
  if (!node.domain.empty())
    return troubles.add(fmt::format("the op {:?} of the domain {:?}", node.op, node.domain), node);
  const Entry* entry = find_entry(node.op);
  if (!entry) return troubles.add(fmt::format("the op {:?}", node.op), node);

  Binding binding(node, opset);
  for (Binding::Input& input : binding.inputs) {
    const Tensor& fixed = values_[slot_of(input.name)].fixed;
    input.is_scalar_constant = fixed.defined() && fixed.rank() == 0;
  }
  check_arity(entry->arity, binding);
  Action action = entry->rule(binding);
  for (const std::string& trouble : binding.troubles())
    troubles.add(fmt::format("the op {:?} {}", node.op, trouble), node);

  if (!binding.constant.defined()) return add_task(node, binding, std::move(action));
  for (const std::string& name : node.outputs)
    add_value({.name = name, .fixed = binding.constant, .is_known = true, .on_host = true});
}

void Plan::add_task(const GraphNode& node, const Binding& binding, Action action) {
  Task task = {node.op, label_of(node), std::move(action)};
  bool is_known = !binding.draws;
  for (const Binding::Input& input : binding.inputs) {
    const Slot slot = input.literal.defined()
                          ? add_value({.fixed = input.literal, .is_known = true, .on_host = true})
                          : slot_of(input.name);
    is_known &= slot == no_value || values_[slot].is_known || input.use == Use::form;
    values_[slot].is_statistic |= input.use == Use::statistic;
    task.inputs.push_back(slot);
    task.uses.push_back(input.use);
  }
  for (const std::string& name : node.outputs)
    task.outputs.push_back(name.empty() ? no_value
                                        : add_value({.name = name, .is_known = is_known}));
  tasks_.push_back(std::move(task));
}

void Plan::find_host_values() {
  for (Task& task : std::views::reverse(tasks_)) {
    task.on_host =
        std::ranges::any_of(task.outputs, [&](Slot slot) { return values_[slot].on_host; });
    for (size_t i = 0; i < task.inputs.size(); ++i) {
      Value& value = values_[task.inputs[i]];
      const bool is_read = task.on_host ? task.uses[i] != Use::form : task.uses[i] == Use::setting;
      value.on_host |= is_read && value.is_known;
    }
  }
}

void Plan::find_last_uses() {
  std::vector<bool> is_needed(values_.size());
  for (const Slot slot : outputs_) is_needed[slot] = true;
  for (Task& task : std::views::reverse(tasks_)) {
    for (const auto* slots : {&task.outputs, &task.inputs}) {
      for (const Slot slot : *slots) {
        if (!is_needed[slot]) task.last_uses.push_back(slot);
        is_needed[slot] = true;
      }
    }
  }
}

std::vector<StateEntry> Plan::take_state() {
  std::vector<StateEntry> state;
  for (Slot slot = 0; slot < values_.size(); ++slot) {
    Value& value = values_[slot];
    if (!value.is_initializer || value.on_host) continue;
    const Tensor x = std::exchange(value.fixed, {});
    state.push_back({value.name, x, is_floating(x.dtype()) && x.rank() > 0 && !value.is_statistic});
    state_.push_back(slot);
  }
  return state;
}

}  // namespace spool::detail::onnx::importing
