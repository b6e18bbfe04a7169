// Running a plan.
#include <spool/autograd/detail/listener.h>
#include <spool/onnx/detail/import/plan.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>

namespace spool::detail::onnx::importing {
namespace {

// Types that derive from these are compile()'s and vmap()'s signals to themselves.
template <class... Kinds>
void throw_with_place(const Error& error, const std::string& place) {
  ((typeid(error) == typeid(Kinds) ? throw Kinds("{}: {}", place, error.what()) : void()), ...);
}

}  // namespace

const std::vector<Tensor>& Plan::constants_for(const Mode& mode) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [device, precision, tensors] : constants_) {
    if (device == mode.device && precision == mode.precision) return tensors;
  }
  std::vector<Tensor> tensors(values_.size());
  on_the_host([&] {
    for (Slot slot = 0; slot < values_.size(); ++slot) {
      const Tensor& fixed = values_[slot].fixed;
      if (fixed.defined()) tensors[slot] = to(mode.converted(fixed), mode.device);
    }
  });
  constants_.push_back({mode.device, mode.precision, std::move(tensors)});
  return constants_.back().tensors;
}

void Plan::perform(const Task& task, Frame& frame, const Mode& mode) const {
  const std::vector<Tensor> results =
      task.action(Arguments(frame, task.inputs, mode, task.on_host)).tensors;
  for (size_t i = 0; i < task.outputs.size(); ++i) {
    const Slot slot = task.outputs[i];
    if (slot == no_value) continue;
    if (i >= results.size()) throw ValueError("it has no output {}", i);
    const Tensor y = mode.converted(results[i]);
    const bool is_input =
        std::ranges::any_of(task.inputs, [&](Slot input) { return frame.live[input].is_same(y); });
    // Names are for the tools, and would keep a compiled call from its trace.
    if (!y.is_leaf() && !is_input && !listener())
      y.set_name(i == 0 ? task.name : values_[slot].name);
    (task.on_host ? frame.host : frame.live)[slot] = y;
  }
}

std::vector<Tensor> Plan::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state,
                              const Mode& mode) const {
  const UseDevice there(mode.device);
  Frame frame = {{}, constants_for(mode)};
  for (const Value& value : values_) frame.host.push_back(value.fixed);
  for (size_t i = 0; i < inputs_.size(); ++i) frame.live[inputs_[i]] = inputs[i];
  for (size_t i = 0; i < state_.size(); ++i) frame.live[state_[i]] = state[i];

  for (const Task& task : tasks_) {
    try {
      if (task.on_host) {
        on_the_host([&] { perform(task, frame, {}); });
      } else {
        perform(task, frame, mode);
      }
    } catch (const Error& error) {
      throw_with_place<ShapeError, DTypeError, LodError, IndexError, ValueError, DeviceError,
                       MemoryError>(error, fmt::format("the {} node {:?}", task.op, task.name));
      throw;
    }
    for (const Slot slot : task.last_uses) frame.host[slot] = frame.live[slot] = Tensor();
  }

  std::vector<Tensor> outputs;
  for (const Slot slot : outputs_) {
    // The caller may write into a result, which must not reach a constant.
    const Tensor y = mode.converted(frame.live_value(slot, mode));
    outputs.push_back(values_[slot].is_known ? clone(y) : y);
  }
  return outputs;
}

}  // namespace spool::detail::onnx::importing
