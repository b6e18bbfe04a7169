#include <spool/autograd/guards.h>
#include <spool/core/graph/attributes.h>
#include <spool/core/kernels/launch.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/onnx/detail/export/forms.h>
#include <spool/onnx/detail/export/recording.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace spool::detail::exporting {
namespace {

constexpr std::string_view no_form = "has no ONNX form";
constexpr std::string_view no_state =
    "writes to a tensor from outside the function, but an ONNX model has no state. Call eval() "
    "first, or make the tensor an input, and its new values a result.";
// Beyond so many elements, an int in the function may overflow.
constexpr size_t most_elements = INT32_MAX;
constexpr int64_t work_of_a_value = 16;
// Borrowed memory may be gone when the graph is made. Up to this size it is copied.
constexpr int64_t largest_copy = 1 << 20;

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
  bool is_own = false;      ///< the call made it
  bool is_written = false;  ///< by some launch
  bool from_data = false;   ///< its elements follow those of the arguments, or are random
  std::vector<SeenTensor> seen_tensors;
  uint64_t version = 0;         ///< up to which all writes have been heard
  std::optional<Array> filler;  ///< the number that all its elements are
  std::optional<Step> writer;   ///< that filled it from data, outside any op with a form
};

Step step_of(std::string_view op, CallStack stack, std::vector<size_t> inputs = {},
             Settings settings = {}) {
  settings.op = op;
  return {std::move(settings), std::move(stack), std::move(inputs)};
}

Array steady(const Array& x) {
  const Interception none(nullptr);
  return x.storage().borrowed() && x.numel() <= largest_copy ? kernels::clone(x) : x;
}

bool run_alike(const Recording& a, const Step& first, const Recording& b, const Step& second) {
  const auto are_alike = [&](size_t i, size_t j) {
    return i == j && a.values[i].dtype == b.values[j].dtype &&
           a.values[i].shape.rank() == b.values[j].shape.rank() &&
           a.values[i].lod.levels() == b.values[j].lod.levels();
  };
  return first.settings.op == second.settings.op &&
         first.settings.formula == second.settings.formula &&
         first.settings.numbers.size() == second.settings.numbers.size() &&
         std::ranges::equal(first.inputs, second.inputs, are_alike) &&
         std::ranges::equal(first.outputs, second.outputs, are_alike);
}

}  // namespace

class CallRecorder::Exporter final : public Listener {
 public:
  Exporter(CallRecorder& owner, const Tracing& options)
      : Listener(Purpose::exporting), owner_(owner), options_(options) {}

  ~Exporter() override { pending_.clear(); }

  Recording record(FunctionRef<Inputs()> make_arguments) {
    const Listening listening(*this);
    Inputs arguments;
    {
      const Inside inside(*this, {}, 1);
      arguments = make_arguments();
    }
    for (const Tensor& argument : arguments) {
      add_value(argument);
      memory_of(argument.array()).from_data = true;
    }
    const std::vector<Tensor> results = owner_.f_(arguments);
    if (results.empty()) throw ValueError("onnx::save: the function has no result");
    // As a last step, so that all that a step's inputs go through also holds for the results.
    Step last = step_of("the function's result", stack());
    for (const Tensor& result : results) {
      if (!result.defined()) throw ValueError("onnx::save: a result of the function is undefined");
      last.inputs.push_back(value_of(result));
    }
    recording_.steps.push_back(std::move(last));
    return std::move(recording_);
  }

  // What f has kept of its constants, as in a cache, it may use again.
  void see_to_what_is_kept() {
    for (Storage* storage : pending_.kept()) {
      const bool from_data = memories_[storage->mark()].from_data;
      if (from_data) owner_.kept_.insert(storage->mark());
      if (!from_data || options_.computes_what_is_kept)
        pending_.compute(*storage, false, [&](int64_t elements) { owner_.work_ += elements; });
    }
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
    if (found) return add_step(step_of("WithLod", stack(), {found->value}), {tensor}, &tensor);
    if (memory.from_data) return add_step(memory.writer.value_or(here(no_form)), {tensor});
    const Storage& storage = tensor.array().storage();
    const bool is_number = memory.is_own && !memory.is_written &&
                           storage.bytes() == static_cast<size_t>(size_of(tensor.dtype()));
    if ((memory.filler || is_number) && tensor.rank() > 0) {
      const size_t number = value_of(Tensor(memory.filler.value_or(tensor.array().view({}, {}))));
      return add_step(step_of("full", stack(), {number}, tensor.shape()), {tensor});
    }

    // The call may go on to write to a constant of its own.
    compute(tensor.array(), false);
    if (memory.is_own) spend(tensor.numel());
    const Interception none(nullptr);
    const size_t index = add_value(tensor);
    const Array array = memory.is_own ? kernels::clone(tensor.array()) : steady(tensor.array());
    const bool is_copy = &array.storage() != &storage && tensor.name().empty();
    recording_.values[index].constant = is_copy || memory.is_own ? Tensor(array) : tensor;
    return index;
  }

  // An op without a form, such as a user's Operator, is known by the ops that it runs.
  TensorList hear(const Heard& call, const Inputs& inputs) override {
    Step step{call.settings(), stack()};
    const std::string_view op = step.settings.op;
    if (!find_form(step.settings)) {
      const Inside inside(*this, op, 0);
      TensorList outputs = call.run(inputs);
      for (const Tensor& output : outputs) {
        // Now, so that a refusal names this op.
        if (!op.empty() && follows_data(output)) value_of(output);
      }
      return outputs;
    }
    bool from_data = is_draw(op);
    for (const Tensor& input : inputs) {
      if (!input.defined()) continue;  // the op will say so
      step.inputs.push_back(value_of(input));
      from_data |= follows_data(input);
    }
    const Inside inside(*this, op, 1);
    TensorList outputs = call.run(inputs);
    for (const Tensor& output : outputs) memory_of(output.array()).from_data |= from_data;
    if (op == "Assign") {
      add_write(std::move(step), memory_of(inputs[0].array()));
      memory_of(inputs[0].array()).version = inputs[0].array().storage().version();
    } else {
      add_step(std::move(step), outputs, inputs.empty() ? nullptr : inputs.data());
    }
    return outputs;
  }

  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype, bool is_for_host) override {
    const size_t elements = bytes / size_of(dtype);
    if (elements > most_elements) spend(INT32_MAX);
    if (is_for_host) spend(static_cast<int64_t>(elements));
    Ref<Storage> storage =
        is_for_host ? Storage::make(bytes) : pending_.make_storage(device, bytes, dtype);
    memories_[storage->mark()].is_own = true;
    return storage;
  }

  void launch(const kernels::Instruction& instruction, kernels::Operands inputs,
              kernels::Operands outputs) override {
    if (is_listening() && std::holds_alternative<kernels::DropoutFactors>(instruction))
      refuse("is in training mode. Call eval() first.");
    if (is_listening() && std::holds_alternative<kernels::Random>(instruction))
      refuse("draws random integers, which ONNX cannot. Make them an input.");
    const bool fills = std::holds_alternative<kernels::Copy>(instruction) &&
                       inputs[0]->rank() == 0 && inputs[0]->dtype() == outputs[0]->dtype() &&
                       !inputs[0]->storage().is_late() && memory_of(*inputs[0]).is_own &&
                       graph::fills_slot(*outputs[0]);
    const auto from_data = [&](const Array* array) { return memory_of(*array).from_data; };
    for (const Array* output : outputs) {
      Memory& memory = memory_of(*output);
      if (!memory.is_own && output->numel() > 0) {
        refuse(no_state);
      }
      memory.from_data |= std::ranges::any_of(inputs, from_data);
      memory.is_written = true;
      memory.filler = fills ? std::optional(*inputs[0]) : std::nullopt;
      if (!is_listening()) continue;
      memory.seen_tensors.clear();  // no step says what it holds now
      if (memory.from_data) memory.writer = here(no_form);
    }
    Words words;
    graph::put_instruction(words, instruction);
    spend(std::ssize(words));
    pending_.add(instruction, kernels::StandIns(inputs, steady), outputs);
  }

  void reach(const Array& array, Access access) override {
    if (is_listening() && memory_of(array).from_data) {
      refuse(access != Access::read
                 ? "works on a tensor's data(), which ONNX cannot repeat. Write it in ops."
                 : "reads a value on the host, which the file would keep for every input. For a "
                   "branch or x[mask], use where.");
    }
    if (access == Access::write && !memory_of(array).is_own) refuse(no_state);
    if (access != Access::read) memory_of(array).filler.reset();
    compute(array, access != Access::read);
  }

  void reach_all() override {
    for (const Storage* storage : pending_.kept())
      pending_.compute(*storage, false, [&](int64_t elements) { spend(elements); });
  }

 private:
  // While an op runs. With a depth of 1, what it does is not heard.
  class Inside : detail::Pinned {
   public:
    Inside(Exporter& own, std::string_view op, int depth)
        : own_(own), outer_(std::exchange(own.op_, op.empty() ? own.op_ : op)), depth_(depth) {
      own.depth += depth;
    }
    ~Inside() {
      own_.op_ = outer_;
      own_.depth -= depth_;
    }

   private:
    Exporter& own_;
    std::string_view outer_;
    int depth_;
  };

  bool is_listening() const { return depth + aside == 0; }
  CallStack stack() const { return options_.has_lines ? call_stack() : CallStack(); }

  void spend(int64_t work) {
    owner_.work_ += work;
    // NOLINTNEXTLINE(*-exception-baseclass): a function that catches errors must not take it for
    // one
    if (owner_.work_ > options_.most_work) throw TooMuchWork();
  }
  void compute(const Array& array, bool for_writing) {
    const Memory& memory = memory_of(array);
    if (for_writing || memory.is_written || array.storage().is_late())
      pending_.compute(array.storage(), for_writing, [&](int64_t elements) { spend(elements); });
  }

  Memory& memory_of(const Array& array) {
    const uint32_t mark = array.storage().mark();
    if (owner_.kept_.contains(mark)) {
      refuse(
          "uses a tensor that the function has kept from an earlier call, but an ONNX model has no "
          "state. Make the tensor an input, and its new values a result.");
    }
    return memories_[mark];
  }
  bool follows_data(const Tensor& tensor) { return memory_of(tensor.array()).from_data; }

  Step here(std::string_view obstacle) {
    Step step = step_of(*owner_.names_.emplace(op_.empty() ? "the call" : op_).first, stack());
    step.obstacle = obstacle;
    return step;
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw Refusal(step_of(op_.empty() ? "the call" : op_, call_stack()), reason);
  }

  size_t add_value(const Tensor& tensor) {
    spend(work_of_a_value + (tensor.lod().empty() ? 0 : tensor.lod().sequences(-1)));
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
    return add_step_like(step_of("Places", stack(), {index}), {index}, DType::i64);
  }

  void add_write(Step step, Memory& memory) {
    const size_t root = root_of(step.inputs[0]);
    std::erase_if(memory.seen_tensors,
                  [&](const SeenTensor& each) { return current(root_of(each.value)) != root; });
    if (root != step.inputs[0]) {
      step.settings.op = "Place";
      step.inputs = {root, step.inputs[1], places_of(step.inputs[0])};
    }
    const size_t written = add_step_like(std::move(step), {root}, recording_.values[root].dtype);
    recording_.values[root].newer = static_cast<int>(written);
  }

  CallRecorder& owner_;
  Tracing options_;
  Recording recording_;
  Pending& pending_ = owner_.pending_;
  std::unordered_map<uint32_t, Memory> memories_;  // by the storages' marks
  std::string_view op_;                            // the innermost that is running
};

Recording CallRecorder::record(FunctionRef<Inputs()> make_arguments, const Tracing& options) {
  work_ = 0;
  Exporter exporter(*this, options);
  try {
    Recording recording = exporter.record(make_arguments);
    exporter.see_to_what_is_kept();
    return recording;
  } catch (...) {
    exporter.see_to_what_is_kept();
    throw;
  }
}

const Step* find_difference(const Recording& a, const Recording& b) {
  for (size_t i = 0; i < a.steps.size() && i < b.steps.size(); ++i) {
    if (run_alike(a, a.steps[i], b, b.steps[i])) continue;
    return i + 1 < a.steps.size() ? &a.steps[i] : &b.steps[i];
  }
  return nullptr;
}

}  // namespace spool::detail::exporting
