#include <spool/autograd/guards.h>
#include <spool/core/kernels/launch.h>
#include <spool/onnx/detail/export/forms.h>
#include <spool/onnx/detail/export/recording.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace spool::detail::exporting {
namespace {

constexpr std::string_view no_form = "has no ONNX form";

// How a tensor was met. This keeps no memory alive, so a recording costs no more than a call.
struct SeenTensor {
  SeenTensor(const Tensor& tensor, size_t index)
      : handle(&tensor.impl()),
        shape(tensor.shape()),
        strides(tensor.array().strides()),
        offset(tensor.array().offset()),
        version(tensor.array().storage().version()),
        value(index) {}

  bool shows(const Array& array) const {
    return version == array.storage().version() && offset == array.offset() &&
           shape == array.shape() && std::ranges::equal(strides, array.strides());
  }

  const void* handle;
  Shape shape;
  Strides strides;
  int64_t offset;
  uint64_t version;
  size_t value;
};

// What is known of one storage.
struct Memory {
  bool is_own = false;     ///< the call made it
  bool from_data = false;  ///< its elements follow those of the arguments, or are random
  std::vector<SeenTensor> seen_tensors;
  std::optional<Step> writer;  ///< that filled it from data, outside any op with a form
};

class CallListener final : public Transcriber {
 public:
  explicit CallListener(Recording& recording) : recording_(recording) {}

  void add_argument(const Tensor& argument) {
    add_value(argument);
    memory_of(argument.array()).is_own = memory_of(argument.array()).from_data = true;
  }

  size_t value_of(const Tensor& tensor) {
    const Memory& memory = memory_of(tensor.array());
    const SeenTensor* found = nullptr;
    for (const SeenTensor& each : memory.seen_tensors) {
      const bool is_closer =
          !found || each.handle == &tensor.impl() || found->handle != &tensor.impl();
      if (is_closer && each.shows(tensor.array())) found = &each;
    }
    if (found && recording_.values[found->value].lod == tensor.lod()) return found->value;
    // A backward pass gives a gradient its LoD without an op.
    if (found) return add_step({"WithLod", call_stack(), {}, {found->value}}, {tensor});
    if (memory.from_data) return add_step(origin_of(memory), {tensor});

    // The call may go on to write to a constant of its own.
    const Interception none(nullptr);
    const NoGrad untracked;
    const size_t index = add_value(tensor);
    recording_.values[index].constant = memory.is_own ? clone(tensor) : tensor;
    return index;
  }

  TensorList hear(std::string_view op, const Inputs& inputs, const Settings& settings,
                  FunctionRef<TensorList()> run) override {
    if (!settings.are_shown) {
      const Inside inside(*this, op, true);
      TensorList outputs = run();
      for (const Tensor& output : outputs) {
        if (follows_data(output)) value_of(output);  // now, so that a refusal names this op
      }
      return outputs;
    }
    Step step{std::string(op), call_stack(), settings};
    bool from_data = is_draw(op);
    for (const Tensor& input : inputs) {
      if (!input.defined()) continue;  // the op will say so
      step.inputs.push_back(value_of(input));
      from_data |= follows_data(input);
    }
    const Inside inside(*this, op, false);
    TensorList outputs = run();
    for (const Tensor& output : outputs) memory_of(output.array()).from_data |= from_data;
    if (!find_form(op, settings)) step.obstacle = no_form;
    if (from_data || step.obstacle.empty()) add_step(std::move(step), outputs);
    return outputs;
  }

  bool is_listening() const override { return listening_; }

  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype) override {
    Ref<Storage> storage = Storage::make_on(device, bytes, dtype);
    memories_[storage->mark()].is_own = true;
    return storage;
  }

  void launch(const kernels::Instruction& instruction, kernels::Operands inputs,
              kernels::Operands outputs) override {
    if (listening_ && std::holds_alternative<kernels::DropoutFactors>(instruction))
      refuse("is in training mode. Call eval() first.");
    if (listening_ && std::holds_alternative<kernels::Random>(instruction))
      refuse("draws random integers, which ONNX cannot. Make them an input.");
    const auto from_data = [&](const Array* array) { return memory_of(*array).from_data; };
    for (const Array* output : outputs) {
      Memory& memory = memory_of(*output);
      if (!memory.is_own && output->numel() > 0) {
        refuse(
            "writes to a tensor from outside the function, but an ONNX model has no state. "
            "Call eval() first, or make the tensor an input, and its new values a result.");
      }
      memory.from_data |= std::ranges::any_of(inputs, from_data);
      if (!listening_) continue;
      memory.seen_tensors.clear();  // no step says what it holds now
      if (memory.from_data) memory.writer = here(no_form);
    }
    const Interception none(nullptr);
    kernels::launch_any(instruction, inputs, outputs);
  }

  void reach(const Array& array, Access access) override {
    if (!listening_ || access == Access::fill || !memory_of(array).from_data) return;
    refuse(access == Access::expose
               ? "works on a tensor's data(), which ONNX cannot repeat. Write it in ops."
               : "reads a value on the host, which the file would keep for every input");
  }

  void reach_all() override {}
  void note_unrepeatable(std::string_view /*action*/) override {}

 private:
  class Inside : detail::Pinned {
   public:
    Inside(CallListener& listener, std::string_view op, bool listening)
        : listener_(listener), outer_(std::exchange(listener.op_, op)) {
      listener.listening_ = listening;
    }
    ~Inside() {
      listener_.op_ = outer_;
      listener_.listening_ = true;
    }

   private:
    CallListener& listener_;
    std::string_view outer_;
  };

  Memory& memory_of(const Array& array) { return memories_[array.storage().mark()]; }
  bool follows_data(const Tensor& tensor) { return memory_of(tensor.array()).from_data; }

  Step here(std::string_view obstacle) const {
    return {.op = std::string(op_.empty() ? "the call" : op_),
            .stack = call_stack(),
            .obstacle = obstacle};
  }

  [[noreturn]] void refuse(std::string_view reason) const { throw Refusal(here({}), reason); }

  // Of elements that no recorded op shows.
  Step origin_of(const Memory& memory) const {
    if (memory.writer) return *memory.writer;
    const auto is_old = [&](const SeenTensor& each) {
      return each.version != memory.seen_tensors.back().version;
    };
    return here(std::ranges::any_of(memory.seen_tensors, is_old)
                    ? "uses a tensor that was written to through a view of it. Use put or concat."
                    : no_form);
  }

  size_t add_value(const Tensor& tensor) {
    memory_of(tensor.array()).seen_tensors.emplace_back(tensor, recording_.values.size());
    recording_.values.push_back({tensor.shape(), tensor.dtype(), tensor.lod()});
    return recording_.values.size() - 1;
  }

  // Returns its last value.
  size_t add_step(Step step, const Inputs& outputs) {
    for (const Tensor& output : outputs) {
      step.outputs.push_back(add_value(output));
      recording_.values.back().step = static_cast<int>(recording_.steps.size());
    }
    recording_.steps.push_back(std::move(step));
    return recording_.values.size() - 1;
  }

  Recording& recording_;
  std::unordered_map<uint32_t, Memory> memories_;  // by the storages' marks
  std::string_view op_;                            // the innermost that is running
  bool listening_ = true;
};

bool run_alike(const Recording& a, const Step& first, const Recording& b, const Step& second) {
  const auto are_alike = [&](size_t i, size_t j) {
    return i == j && a.values[i].dtype == b.values[j].dtype &&
           a.values[i].shape.rank() == b.values[j].shape.rank() &&
           a.values[i].lod.levels() == b.values[j].lod.levels();
  };
  return first.op == second.op && first.settings.numbers.size() == second.settings.numbers.size() &&
         std::ranges::equal(first.inputs, second.inputs, are_alike) &&
         std::ranges::equal(first.outputs, second.outputs, are_alike);
}

}  // namespace

Recording record_call(const ListFunction& f, const Inputs& arguments) {
  Recording recording;
  recording.arguments = arguments;
  CallListener listener(recording);
  Inputs copies;
  for (const Tensor& argument : arguments)
    listener.add_argument(copies.emplace_back(clone(argument)));

  const Interception listening(&listener);
  recording.results = f(copies);
  if (recording.results.empty()) throw ValueError("onnx::save: the function has no result");
  // As a last step, so that all that a step's inputs go through also holds for the results.
  Step last{"the function's result", call_stack()};
  for (const Tensor& result : recording.results) {
    if (!result.defined()) throw ValueError("onnx::save: a result of the function is undefined");
    last.inputs.push_back(listener.value_of(result));
  }
  recording.steps.push_back(std::move(last));
  return recording;
}

const Step* find_difference(const Recording& a, const Recording& b) {
  for (size_t i = 0; i < a.steps.size() && i < b.steps.size(); ++i) {
    if (run_alike(a, a.steps[i], b, b.steps[i])) continue;
    return i + 1 < a.steps.size() ? &a.steps[i] : &b.steps[i];
  }
  return nullptr;
}

}  // namespace spool::detail::exporting
