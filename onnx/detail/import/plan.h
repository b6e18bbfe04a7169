#pragma once

#include <spool/onnx/detail/import/table.h>

#include <list>
#include <mutex>

namespace spool::detail::onnx::importing {

/// Lists all that keeps a graph from running.
struct Unsupported : ValueError {
  using ValueError::ValueError;
};

/// An initializer that the model keeps, and passes to each run.
struct StateEntry {
  std::string name;
  Tensor value;
  bool is_parameter;
};

/// A graph that is ready to run: each node is bound to its action, and each name to a slot.
///
/// A value is *known* if it follows from shapes, constants and initializers alone. Where an op
/// takes a known value as a setting, that and all that leads to it stay on the host.
class Plan {
 public:
  explicit Plan(const Graph& graph);

  /// The initializers that are not on the host. The plan lets go of them.
  std::vector<StateEntry> take_state();

  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state,
                          const Mode& mode) const;

 private:
  class ErrorList;

  struct Value {
    std::string name = {};
    Tensor fixed = {};  ///< of a constant or an initializer
    bool is_initializer = false, is_known = false, on_host = false, is_statistic = false;
  };

  struct Task {
    std::string op, name;
    Action action;
    std::vector<Slot> inputs = {}, outputs = {};
    std::vector<Use> uses = {};
    std::vector<Slot> last_uses = {};
    bool on_host = false;
  };

  /// The live form of each constant, by its slot.
  struct Constants {
    Device device;
    std::optional<DType> precision;
    std::vector<Tensor> tensors;
  };

  Slot add_value(Value value);
  Slot slot_of(const std::string& name) const;
  void add_node(const GraphNode& node, int opset, ErrorList& troubles);
  void add_task(const GraphNode& node, const Binding& binding, Action action);
  void find_host_values();
  void find_last_uses();

  const std::vector<Tensor>& constants_for(const Mode& mode) const;
  void perform(const Task& task, Frame& frame, const Mode& mode) const;

  std::vector<Value> values_;
  std::map<std::string, Slot> slots_;
  std::vector<Slot> inputs_, state_, outputs_;
  std::vector<Task> tasks_;

  mutable std::mutex mutex_;
  /// None is dropped, since a compiled function has to find the same tensors each time.
  mutable std::list<Constants> constants_;
};

}  // namespace spool::detail::onnx::importing
