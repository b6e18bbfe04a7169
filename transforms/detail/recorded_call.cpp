#include <spool/autograd/detail/notes.h>
#include <spool/autograd/observer.h>
#include <spool/core/graph/attributes.h>
#include <spool/transforms/detail/recorded_call.h>

#include <algorithm>

namespace spool::detail {
namespace {

void show_to_tools(std::string_view name, FunctionRef<void()> run) {
  const Activity activity(name, Phase::forward);
  run();
}

graph::Watcher kernel_watcher() { return tape_state().observers ? show_to_tools : nullptr; }

uint64_t leaf_identity(const Tensor& x) {
  return x.defined() && x.impl().notes ? x.impl().notes->since : 0;
}

uint64_t memory_identity(const Array& x) {
  return (uint64_t{x.storage().mark()} << 32) + x.offset();
}

void put_grad(const Tensor& leaf, Tensor grad) {
  if (!grad.defined() && !leaf.impl().notes) return;
  notes_of(leaf).replace_grad(std::move(grad));
}

}  // namespace

RecordedCall::RecordedCall(ListFunction f, const Inputs& arguments, const RecordedCall* earlier,
                           bool strict, TensorList& results) {
  const bool is_watched = values_are_watched();
  Capture capture(earlier ? &earlier->recording_ : nullptr, strict, kernel_watcher(), arguments);
  try {
    for (const Tensor& argument : arguments) identities_.push_back(leaf_identity(argument));
    std::vector<OutsideTensor> given;
    for (const Tensor& argument : arguments) {
      argument_slots_.push_back(argument.defined() ? capture.give(argument.array()) : std::nullopt);
      if (argument_slots_.back()) identities_.push_back(memory_identity(argument.array()));
      if (argument.defined()) given.emplace_back(argument.impl());
    }
    results = run_and_copy(f, arguments, capture);
    capture.drop_own_leaves();
    const auto has_values = [](const Output& output) { return output.values.has_value(); };
    const size_t made =
        take_grads(arguments, capture) + std::ranges::count_if(outputs_, has_values);
    if (!std::ranges::all_of(given, &OutsideTensor::holds) ||
        !std::ranges::all_of(capture.outside_tensors, &OutsideTensor::holds) ||
        !std::ranges::all_of(capture.conditions, [](const auto& holds) { return holds(); }))
      capture.note_obstacle("changes a mode, a hook or requires_grad, and leaves it so", false);

    size_t alive = 0;
    recording_ = capture.finish(alive);
    if (alive > made && !is_watched && !recording_.obstacle)
      recording_.obstacle.text = "it keeps a tensor that it has made. Write into one with assign()";
  } catch (...) {
    results.clear();
    capture.roll_back();
    throw;
  }

  outside_tensors_ = std::move(capture.outside_tensors);
  conditions_ = std::move(capture.conditions);
  effects_ = std::move(capture.effects);
  can_replay_ = !recording_.obstacle && !is_watched && recording_.programs.size() <= 1;
  random_blocks_ = current_generator().state().counter - capture.random_before.counter;
  for (size_t i = 0; i < recording_.trace.steps.size(); ++i) {
    if (const auto state = graph::random_state_of(recording_.trace.steps[i].instruction))
      draws_.emplace_back(i, state->counter - capture.random_before.counter);
  }
  study_trace();
  clear_homes();
}

// The copies make each result a tensor of its own. Mostly the program drops them again.
TensorList RecordedCall::run_and_copy(ListFunction f, const Inputs& arguments, Capture& capture) {
  TensorList results = f(arguments);
  for (Tensor& result : results) {
    if (!result.defined()) {
      outputs_.emplace_back();
      continue;
    }
    capture.note_use(result.impl());
    const Array values = kernels::clone(result.array());
    outputs_.push_back({capture.placed(values), result.lod()});
    const bool is_live = result.requires_grad() && !capture.is_spent(result);
    if (is_live) {
      capture.note_obstacle(
          "returns a result that needs a gradient. For inference, call it under NoGrad", false);
    }
    result = attach(values, result.lod(), is_live ? edge_to(result) : Edge());
  }
  return results;
}

// Returns the count of gradients that the call has made.
size_t RecordedCall::take_grads(const Inputs& arguments, Capture& capture) {
  size_t made = 0;
  for (const auto& [leaf, reads, before, slot] : capture.grad_uses) {
    const auto is_leaf = [&own = leaf](const Tensor& x) {
      return x.defined() && &x.impl() == own.get();
    };
    const size_t argument = std::ranges::find_if(arguments, is_leaf) - arguments.begin();
    const Tensor none;
    const Tensor& after = leaf->notes ? leaf->notes->grad : none;
    Grad& grad = grads_.emplace_back(Grad{argument < arguments.size() ? Ref<TensorImpl>() : leaf,
                                          argument, reads, GradUse::state_of(before), slot,
                                          reads && after.is_same(before), std::nullopt});
    if (slot) identities_.push_back(memory_identity(before.array()));
    if (grad.stays || !after.defined()) continue;
    if (after.requires_grad() || !capture.has_made(after.array())) {
      capture.note_obstacle("leaves a grad() on the tape", false);
    } else {
      grad.after = capture.placed(after.array());
      if (after.impl().has_one_owner()) ++made;
    }
  }
  return made;
}

void RecordedCall::study_trace() {
  const graph::Trace& trace = recording_.trace;
  std::vector<bool> is_written(trace.slots.size());
  for (const graph::Step& step : trace.steps) {
    for (const Array& output : step.outputs) is_written[graph::slot_of(output).index] = true;
  }
  for (const Ref<graph::Slot>& slot : trace.slots) {
    if (slot->is_outside() && is_written[slot->index]) written_.push_back(slot->index);
    if (slot->role == graph::Role::given) passing_.push_back(slot->index);
    if (slot->role == graph::Role::captured)
      captured_.push_back(trace.homes[slot->index].storage.get());
  }
  std::ranges::sort(captured_);
  for (const Grad& grad : grads_) {
    if (grad.after) passing_.push_back(graph::slot_of(*grad.after).index);
  }
  for (const Output& output : outputs_) {
    if (output.values) passing_.push_back(graph::slot_of(*output.values).index);
  }
}

void RecordedCall::clear_homes() {
  for (const uint32_t slot : passing_) recording_.trace.homes[slot] = {};
}

Tensor RecordedCall::leaf_of(const Grad& grad, const Inputs& arguments) {
  return grad.leaf ? Tensor(grad.leaf) : arguments[grad.argument];
}

bool RecordedCall::applies_to(const Inputs& arguments) const {
  return std::ranges::all_of(outside_tensors_, &OutsideTensor::holds) &&
         std::ranges::all_of(conditions_, [](const auto& holds) { return holds(); }) &&
         std::ranges::all_of(grads_, [&](const Grad& grad) {
           return !grad.reads || GradUse::state_of(leaf_of(grad, arguments).grad()) == grad.before;
         });
}

bool RecordedCall::is_obsolete() const {
  return std::ranges::any_of(outside_tensors_, &OutsideTensor::has_moved);
}

bool RecordedCall::has_lost_a_tensor() const {
  return std::ranges::any_of(
      outside_tensors_, [](const OutsideTensor& each) { return each.tensor->has_one_owner(); });
}

void RecordedCall::for_each_given(const Inputs& arguments,
                                  FunctionRef<void(uint32_t, const Array&)> visit) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (argument_slots_[i]) visit(*argument_slots_[i], arguments[i].array());
  }
  for (const Grad& grad : grads_) {
    if (grad.slot) visit(*grad.slot, leaf_of(grad, arguments).grad().array());
  }
}

RecordedCall::Identities RecordedCall::identify(const Inputs& arguments) const {
  Identities identities;
  for (const Tensor& argument : arguments) identities.push_back(leaf_identity(argument));
  for_each_given(arguments, [&](uint32_t /*slot*/, const Array& array) {
    identities.push_back(memory_identity(array));
  });
  return identities;
}

bool RecordedCall::keeps_apart(const Inputs& arguments) const {
  SmallVector<const Storage*, 16> given;
  for_each_given(arguments,
                 [&](uint32_t /*slot*/, const Array& x) { given.push_back(&x.storage()); });
  std::ranges::sort(given);
  return std::ranges::adjacent_find(given) == given.end() &&
         std::ranges::none_of(given, [&](const Storage* storage) {
           return std::ranges::binary_search(captured_, storage);
         });
}

Array RecordedCall::take(const Array& placed) const {
  if (placed.numel() == 0) return Array::like(placed);
  return placed.on(*recording_.trace.homes[graph::slot_of(placed).index].storage);
}

TensorList RecordedCall::replay(const Inputs& arguments) {
  graph::Trace& trace = recording_.trace;
  for_each_given(arguments, [&](uint32_t slot, const Array& array) {
    trace.homes[slot] = {Ref<Storage>::share(array.storage()), array.offset()};
  });
  Generator& generator = current_generator();
  const RandomState random = generator.advance(random_blocks_);
  size_t applied = 0;
  try {
    for (const auto& [step, start] : draws_)
      graph::set_random_state(trace.steps[step].instruction, {random.seed, random.counter + start});
    for (const uint32_t slot : written_) trace.homes[slot].storage->begin_write();
    for (; applied < effects_.size(); ++applied) effects_[applied]->apply(trace);
    for (const Grad& grad : grads_) {
      if (!grad.reads) put_grad(leaf_of(grad, arguments), {});
    }
    for (const auto& program : recording_.programs) {
      program->keep_weights(trace);
      program->run(trace, kernel_watcher());
    }
  } catch (...) {
    while (applied > 0) effects_[--applied]->undo();
    generator.set_state(random);
    clear_homes();
    throw;
  }

  for (const Grad& grad : grads_) {
    if (grad.stays) continue;
    const Tensor leaf = leaf_of(grad, arguments);
    put_grad(leaf, grad.after ? Tensor(take(*grad.after), leaf.lod()) : Tensor());
  }
  TensorList results;
  for (const auto& [values, lod] : outputs_)
    results.push_back(values ? Tensor(take(*values), lod) : Tensor());
  clear_homes();
  return results;
}

}  // namespace spool::detail
