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
constexpr std::string_view no_form_for_mask =
    "has no ONNX form, since its size follows the values. For x[mask], use where.";

// How a tensor was met. This keeps no memory alive, so a recording costs no more than a call.
struct SeenTensor {
  SeenTensor(const Tensor& tensor, size_t index)
      : handle(&tensor.impl()),
        shape(tensor.shape()),
        strides(tensor.array().strides()),
        offset(tensor.array().offset()),
        value(index) {}

  bool shows(const Array& array) const {
    return offset == array.offset() && shape == array.shape() &&
           std::ranges::equal(strides, array.strides());
  }

  const void* handle;
  Shape shape;
  Strides strides;
  int64_t offset;
  size_t value;
};

// What is known of one storage.
struct Memory {
  bool is_own = false;     ///< the call made it
  bool from_data = false;  ///< its elements follow those of the arguments, or are random
  std::vector<SeenTensor> seen_tensors;
  uint64_t version = 0;        ///< up to which all writes have been heard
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
    Memory& memory = memory_of(tensor.array());
    if (memory.version != tensor.array().storage().version()) memory.seen_tensors.clear();
    SeenTensor* found = nullptr;
    for (SeenTensor& each : memory.seen_tensors) {
      const bool is_closer =
          !found || each.handle == &tensor.impl() || found->handle != &tensor.impl();
      if (is_closer && each.shows(tensor.array())) found = &each;
    }
    if (found) found->value = current(found->value);
    if (found && recording_.values[found->value].lod == tensor.lod()) return found->value;
    // A backward pass gives a gradient its LoD without an op.
    if (found) return add_step({"WithLod", call_stack(), {}, {found->value}}, {tensor}, &tensor);
    if (memory.from_data) return add_step(memory.writer.value_or(here(no_form)), {tensor});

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
    if (!find_form(op, settings)) step.obstacle = op == "nonzero" ? no_form_for_mask : no_form;
    if (op == "Assign") {
      add_write(std::move(step), memory_of(inputs[0].array()));
      memory_of(inputs[0].array()).version = inputs[0].array().storage().version();
    } else if (from_data || step.obstacle.empty()) {
      add_step(std::move(step), outputs, inputs.empty() ? nullptr : inputs.data());
    }
    return outputs;
  }

  bool is_listening() const override { return listening_; }

  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype,
                            bool /*is_for_host*/) override {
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
    if (!listening_ || !memory_of(array).from_data) return;
    refuse(access == Access::expose
               ? "works on a tensor's data(), which ONNX cannot repeat. Write it in ops."
               : "reads a value on the host, which the file would keep for every input");
  }

  void reach_all() override {}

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

  size_t add_value(const Tensor& tensor) {
    Memory& memory = memory_of(tensor.array());
    if (memory.seen_tensors.empty()) memory.version = tensor.array().storage().version();
    memory.seen_tensors.emplace_back(tensor, recording_.values.size());
    recording_.values.push_back({tensor.shape(), tensor.dtype(), tensor.lod()});
    return recording_.values.size() - 1;
  }

  // Returns its last value. The outputs may be views of the first input.
  size_t add_step(Step step, const Inputs& outputs, const Tensor* first = nullptr) {
    for (const Tensor& output : outputs) {
      step.outputs.push_back(add_value(output));
      Value& value = recording_.values.back();
      value.step = static_cast<int>(recording_.steps.size());
      if (first && &first->array().storage() == &output.array().storage())
        value.viewed = static_cast<int>(step.inputs[0]);
    }
    recording_.steps.push_back(std::move(step));
    return recording_.values.size() - 1;
  }

  // A step that no tensor stands for, with results like the given values. Returns the first.
  size_t add_step_like(Step step, const std::vector<size_t>& models, DType dtype) {
    step.outputs.clear();
    for (const size_t model : models) {
      step.outputs.push_back(recording_.values.size());
      Value value{recording_.values[model].shape, dtype, recording_.values[model].lod};
      value.step = static_cast<int>(recording_.steps.size());
      recording_.values.push_back(std::move(value));
    }
    return recording_.steps.emplace_back(std::move(step)).outputs[0];
  }

  // The same view of another value.
  size_t repeat_view(size_t view, size_t other) {
    Step step = recording_.steps[recording_.values[view].step];
    const std::vector<size_t> models = step.outputs;
    step.inputs[0] = other;
    const size_t repeated =
        add_step_like(std::move(step), models, recording_.values[other].dtype) + view - models[0];
    recording_.values[repeated].viewed = static_cast<int>(other);
    return repeated;
  }

  // What a value's tensor is after the writes so far.
  size_t current(size_t index) {
    size_t now = index;
    while (recording_.values[now].newer >= 0) now = recording_.values[now].newer;
    if (const int viewed = recording_.values[now].viewed; viewed >= 0) {
      if (const size_t other = current(viewed); std::cmp_not_equal(other, viewed)) {
        const size_t repeated = repeat_view(now, other);
        recording_.values[now].newer = static_cast<int>(repeated);
        now = repeated;
      }
    }
    if (now != index) recording_.values[index].newer = static_cast<int>(now);
    return now;
  }

  size_t root_of(size_t index) const {
    while (recording_.values[index].viewed >= 0) index = recording_.values[index].viewed;
    return index;
  }

  // The elements' own numbers, under the views that lead to a value, show where it lies.
  size_t places_of(size_t index) {
    const int viewed = recording_.values[index].viewed;
    if (viewed >= 0) return repeat_view(index, places_of(viewed));
    return add_step_like({"Places", call_stack(), {}, {index}}, {index}, DType::i64);
  }

  void add_write(Step step, Memory& memory) {
    const size_t root = root_of(step.inputs[0]);
    std::erase_if(memory.seen_tensors,
                  [&](const SeenTensor& each) { return current(root_of(each.value)) != root; });
    if (root != step.inputs[0]) {
      step.op = "Place";
      step.inputs = {root, step.inputs[1], places_of(step.inputs[0])};
    }
    const size_t written = add_step_like(std::move(step), {root}, recording_.values[root].dtype);
    recording_.values[root].newer = static_cast<int>(written);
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
