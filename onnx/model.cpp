#include <spool/onnx/detail/import/paths.h>
#include <spool/onnx/detail/import/plan.h>
#include <spool/onnx/detail/import/ports.h>
#include <spool/onnx/detail/import/weights.h>
#include <spool/onnx/detail/wire/wire.h>
#include <spool/onnx/model.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>

namespace spool::onnx {
namespace {

namespace importing = detail::onnx::importing;

std::vector<std::pair<std::string, int>> count_ops(const detail::onnx::Graph& graph) {
  std::map<std::string, int> counts;
  for (const auto& node : graph.nodes) ++counts[node.op];
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::sort(sorted, [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return sorted;
}

}  // namespace

struct Model::Contents {
  // The module for one part of a dotted name.
  struct Scope : nn::Module {
    using Module::add;
    using Module::buffer;
    using Module::parameter;
    using Module::value_of;
  };

  struct Member {
    Scope* owner;  ///< null for the model itself, which may move
    Tensor tensor;
    DType loaded_as;
  };

  explicit Contents(const detail::onnx::Graph& graph)
      : plan(graph),
        inputs(graph.inputs),
        outputs(graph.outputs),
        op_counts(count_ops(graph)),
        opset(graph.opset) {}

  Device device(const Inputs& given) const {
    if (!members.empty()) return members[0].tensor.device();
    for (const Tensor& x : given) {
      if (!x.device().is_cpu()) return x.device();
    }
    return given.empty() ? default_device() : Device();
  }

  std::optional<DType> precision(const Inputs& given) const {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].dtype() == DType::f64 && inputs[i].dtype != DType::f64) return DType::f64;
    }
    for (const auto& [owner, tensor, loaded_as] : members) {
      if (tensor.dtype() != loaded_as) return detail::arithmetic_dtype(tensor.dtype());
    }
    return std::nullopt;
  }

  importing::Plan plan;
  std::vector<Port> inputs, outputs;
  std::vector<std::pair<std::string, int>> op_counts;
  int opset;
  std::vector<Member> members;  ///< in the order of the plan's state
};

Model::Model(const detail::onnx::Graph& graph) {
  const auto contents = std::make_shared<Contents>(graph);
  const std::vector<importing::StateEntry> state = contents->plan.take_state();
  std::vector<std::string> names;
  names.reserve(state.size());
  for (const auto& entry : state) names.push_back(entry.name);
  const std::vector<importing::Path> paths = importing::paths_for(names);

  const std::set<std::string> weights = importing::find_weights(graph);

  using Scope = Contents::Scope;
  std::map<std::pair<Scope*, std::string>, Scope*> scopes;
  for (size_t i = 0; i < state.size(); ++i) {
    Scope* owner = nullptr;
    for (const std::string& name : paths[i].modules) {
      Scope*& child = scopes[{owner, name}];
      if (!child) child = owner ? &owner->add(name, Scope()) : &add(name, Scope());
      owner = child;
    }
    const Tensor value = spool::to(state[i].value.detach(), default_device()).set_name(names[i]);
    const auto put_in = [&](auto& module) {
      return state[i].is_parameter ? module.parameter(paths[i].leaf, value)
                                         .set_requires_grad(weights.contains(names[i]))
                                   : module.buffer(paths[i].leaf, value);
    };
    contents->members.push_back({owner, owner ? put_in(*owner) : put_in(*this), value.dtype()});
  }
  contents_ = contents;
}

const Model::Contents& Model::contents() const {
  if (!contents_) throw ValueError("onnx::Model: it was moved from, and cannot be used");
  return *contents_;
}

std::vector<Tensor> Model::run(const Inputs& inputs) try {
  const Contents& own = contents();
  importing::check_inputs(own.inputs, inputs);
  const importing::Mode mode = {own.device(inputs), own.precision(inputs), is_training()};

  std::vector<Tensor> given;
  given.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    given.push_back(importing::admitted(own.inputs[i], inputs[i], mode));
  std::vector<Tensor> state;
  state.reserve(own.members.size());
  for (const auto& [owner, tensor, loaded_as] : own.members) {
    const Tensor value = owner ? owner->value_of(tensor) : value_of(tensor);
    // Products read 16-bit weights as they lie.
    state.push_back(detail::is_16_bit(value.dtype()) ? value : mode.converted(value));
  }
  return own.plan.run(given, state, mode);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("onnx::Model");
}

const std::vector<Port>& Model::inputs() const { return contents().inputs; }
const std::vector<Port>& Model::outputs() const { return contents().outputs; }
std::vector<std::pair<std::string, int>> Model::op_counts() const { return contents().op_counts; }
int Model::opset() const { return contents().opset; }

Model load(const std::filesystem::path& path) try {
  try {
    return Model(detail::onnx::read_graph(path));
  } catch (const importing::Unsupported& error) {
    throw FileError("{}: {}", path.string(), error.what());
  }
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("onnx::Model");
}

}  // namespace spool::onnx
