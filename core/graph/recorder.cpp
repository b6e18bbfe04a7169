#include <spool/core/graph/attributes.h>
#include <spool/core/graph/difference.h>
#include <spool/core/graph/form.h>
#include <spool/core/graph/recorder.h>
#include <spool/core/kernels/attachment.h>
#include <spool/core/kernels/launch.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace spool::detail::graph {
namespace {

Array all_of_storage(Storage& storage, DType dtype, Device device) {
  return Array::on_storage(storage, {storage.bytes() / size_of(dtype)}, dtype, device);
}

// A product whose sums have one term each is a broadcast, which can be fused.
void multiply_outer(const kernels::Matmul& product, Operands inputs, const Array& out) {
  const Array* start = product.adds ? &out : inputs.optional(2);
  if (!start) return map_into(out, kernels::Formula::multiply, inputs);
  map_into(out, kernels::Formula::add_product, {start, inputs[0], inputs[1]});
}

}  // namespace

std::string Remark::to_string() const {
  return stack.empty() ? text : text + at_site(find_call_site(stack));
}

StaleError::StaleError(Remark found)
    : ValueError(
          "compile: the function no longer does what is replayed in its place: {}. Replays do not "
          "see such a change. Pass what changes as an argument, or write it into the same tensor "
          "with assign().",
          found.to_string()),
      difference(std::move(found)) {}

Recorder::Recorder(const Recording* earlier, bool strict, Watcher watcher)
    : earlier_(earlier), strict_(strict), watcher_(watcher) {
  // Steps are costly to move, and pages that are never touched cost nothing.
  recording_.trace.steps.reserve(earlier ? earlier->trace.steps.size() : 1024);
}

Ref<Storage> Recorder::make_storage(Device device, size_t bytes, DType dtype) {
  if (aside > 0) return Storage::make_on(device, bytes, dtype);
  Ref<Storage> storage = Storage::make_late(device, bytes, dtype);
  entries_.emplace(storage.get(), Entry{storage, device, dtype, true});
  return storage;
}

Recorder::Entry& Recorder::entry_of(const Array& array) {
  Storage& storage = array.storage();
  const auto found = entries_.find(&storage);
  if (found != entries_.end()) return found->second;
  storage.require_memory();
  Entry entry{Ref<Storage>::share(storage), array.device(), array.dtype()};
  return entries_.emplace(&storage, std::move(entry)).first->second;
}

bool Recorder::has_made(const Array& array) const {
  const auto found = entries_.find(&array.storage());
  return found != entries_.end() && found->second.born;
}

Slot& Recorder::add_slot(Entry* entry, Role role, size_t bytes, const Array& model) {
  Trace& trace = recording_.trace;
  const auto index = static_cast<uint32_t>(trace.slots.size());
  trace.homes.push_back({entry && role != Role::local ? entry->storage : Ref<Storage>()});
  states_.push_back({entry, role != Role::local});
  if (entry) entry->slot = index;
  return *trace.slots.emplace_back(
      new Slot(index, role, bytes, model.device(), entry ? entry->dtype : model.dtype()));
}

std::optional<uint32_t> Recorder::give(const Array& array) {
  if (entries_.contains(&array.storage())) return std::nullopt;
  const uint32_t index = add_slot(&entry_of(array), Role::given, 0, array).index;
  recording_.trace.homes[index].shift = array.offset();
  return index;
}

// A copy, since the tensor itself may be written to. Equal numbers share a slot.
uint32_t Recorder::constant_slot(const Array& array) {
  const Storage& storage = array.storage();
  const size_t bytes = storage.bytes();
  const auto next = static_cast<uint32_t>(states_.size());
  uint64_t bits = 1;
  if (bytes <= sizeof(bits)) {
    bits = 0;
    std::memcpy(&bits, storage.data(), bytes);
    const auto [known, is_new] = numbers_.try_emplace({bytes, bits}, next);
    if (!is_new) return known->second;
  }
  add_slot(nullptr, Role::constant, bytes, array).is_zero = bits == 0;
  Ref<Storage>& copy = recording_.trace.homes.back().storage = Storage::make(bytes);
  std::memcpy(copy->data(), storage.data(), bytes);
  return next;
}

Array Recorder::placed(const Array& array) {
  Entry& entry = entry_of(array);
  if (entry.slot == no_slot && entry.filled) entry.slot = constant_slot(array);
  if (entry.slot == no_slot) {
    const Role role = entry.born && !entry.exposed ? Role::local : Role::captured;
    add_slot(&entry, role, entry.storage->bytes(), array);
  }
  return array.on(*recording_.trace.slots[entry.slot], -recording_.trace.homes[entry.slot].shift);
}

// A constant stays what it is, so its tensor goes on as a copy.
Array Recorder::placed_for_writing(const Array& array) {
  if (Entry& entry = entry_of(array); entry.filled) {
    const Array whole = all_of_storage(*entry.storage, entry.dtype, entry.device);
    Array constant = placed(whole);
    entry.filled = false;
    entry.slot = no_slot;
    append({kernels::Copy(), {std::move(constant)}, {placed(whole)}});
  }
  return placed(array);
}

// What would be decomposed when it runs is decomposed now, so that its parts can be fused.
bool Recorder::takes_apart(const Instruction& instruction, Operands inputs, Operands outputs) {
  return instruction.visit([&]<class I>(const I& each) {
    if constexpr (std::same_as<I, kernels::Matmul>) {
      if (exact > 0 || inputs[0]->shape()[-1] > 1 || !outputs[0]->is_dense()) return false;
      multiply_outer(each, inputs, *outputs[0]);
      return true;
    }
    if constexpr (kernels::FastPath<I>) {
      const Device device = kernels::device_of(outputs);
      bool apart = device.is_cpu() ? !kernels::cpu::Runs<I>
                                   : !kernels::attachment_of(device).backend().supports(each);
      if constexpr (requires { splits_well(each, inputs, outputs); })
        apart |= exact == 0 && splits_well(each, inputs, outputs);
      if (apart) decompose(each, inputs, outputs);
      return apart;
    }
    return false;
  });
}

void Recorder::launch(const Instruction& instruction, Operands inputs, Operands outputs) {
  if (aside > 0) {
    for (const Operands& operands : {inputs, outputs}) {
      for (const Array* operand : operands) reach(*operand, Access::read);
    }
    const Interception none(nullptr);
    return kernels::launch_any(instruction, inputs, outputs);
  }
  const auto is_empty = [](const Array* array) { return array->numel() == 0; };
  if (std::ranges::all_of(outputs.empty() ? inputs : outputs, is_empty) ||
      takes_apart(instruction, inputs, outputs))
    return;

  Step step{.instruction = instruction, .inputs = {}, .outputs = {}, .exact = exact > 0};
  for (const Array* input : inputs) step.inputs.emplace_back(placed(*input));
  for (const Array* output : outputs) step.outputs.emplace_back(placed_for_writing(*output));
  bool is_exposed = false;
  for_each_operand(step, [&](const Array& x) {
    const Entry* entry = states_[slot_of(x).index].entry;
    is_exposed |= entry && entry->exposed;
  });
  append(std::move(step));
  if (is_exposed) flush();
}

void Recorder::append(Step&& step) {
  std::vector<Step>& steps = recording_.trace.steps;
  own_lists(step, steps.empty() ? nullptr : &steps[last_with_list_]);
  if (step.lists) last_with_list_ = steps.size();
  for_each_operand(step, [&](const Array& x) {
    if (!std::exchange(states_[slot_of(x).index].is_pending, true))
      pending_slots_.push_back(slot_of(x).index);
  });
  steps.push_back(std::move(step));
  if (!earlier_ || recording_.difference) return;
  std::string difference = find_difference(earlier_->trace, recording_.trace, steps.size() - 1);
  if (!difference.empty()) recording_.difference = {std::move(difference), call_stack()};
}

void Recorder::reach(const Array& array, Access access) {
  if (aside > 0 && !entries_.contains(&array.storage())) return;
  Entry& entry = entry_of(array);
  if (access == Access::fill) {
    materialize(entry);
    entry.filled = true;
    return;
  }
  if (entry.filled && (access == Access::read || aside > 0)) return;
  if (aside == 0)
    note_obstacle(access == Access::read ? "reads a value on the host"
                                         : "hands elements to the host");
  if (entry.slot != no_slot && states_[entry.slot].is_pending) flush();
  materialize(entry);
  if (access == Access::expose && aside == 0) {
    entry.exposed = true;
    if (std::exchange(entry.filled, false)) entry.slot = no_slot;
    if (entry.slot != no_slot) states_[entry.slot].has_values = true;
  }
}

void Recorder::reach_all() {
  if (aside == 0) note_obstacle("shares work out to other threads");
  flush();
  for (auto& [storage, entry] : entries_) {
    if (entry.storage->has_one_owner()) continue;
    materialize(entry);
    if (aside > 0) continue;
    if (std::exchange(entry.filled, false)) entry.slot = no_slot;
    if (entry.slot != no_slot) states_[entry.slot].has_values = true;
    if (entry.slot == no_slot) entry.exposed = entry.born;
  }
}

void Recorder::note_unrepeatable(std::string_view action) {
  if (aside == 0) note_obstacle(action);
}

void Recorder::note_obstacle(std::string_view action, bool has_place) {
  if (!recording_.obstacle)
    recording_.obstacle = {"it " + std::string(action), has_place ? call_stack() : CallStack()};
}

void Recorder::materialize(Entry& entry) {
  if (!entry.storage->is_late()) return;
  entry.storage->adopt(*Storage::make_on(entry.device, entry.storage->bytes(), entry.dtype));
  with_memory_.push_back(entry.storage.get());
  held_bytes_ += entry.storage->bytes() + block_alignment;
}

void Recorder::flush() {
  if (strict_ && recording_.difference) throw StaleError(recording_.difference);
  run_pending();
  if (held_bytes_ > sweep_at_) drop_dead();
}

void Recorder::run_pending() {
  Trace& trace = recording_.trace;
  if (pending_slots_.empty()) return;
  Stretch stretch{done_, trace.steps.size(), {}};
  std::vector<uint32_t> kept;
  for (const uint32_t index : pending_slots_) {
    SlotState& state = states_[index];
    Role role = trace.slots[index]->role;
    if (role == Role::local && (state.has_values || !state.entry->storage->has_one_owner())) {
      role = state.has_values ? Role::captured : Role::kept;
      kept.push_back(index);
    }
    stretch.roles.emplace_back(index, role);
    state.is_pending = false;
  }
  pending_slots_.clear();
  for (const uint32_t index : kept) trace.homes[index].storage = states_[index].entry->storage;

  const auto settle = [&](bool failed) {
    const Interception none(nullptr);
    for (const uint32_t index : kept) {
      Entry& entry = *states_[index].entry;
      trace.homes[index].storage = {};
      if (std::exchange(states_[index].has_values, true)) continue;
      with_memory_.push_back(entry.storage.get());
      held_bytes_ += entry.storage->bytes() + block_alignment;
      materialize(entry);
      if (failed) kernels::fill(all_of_storage(*entry.storage, entry.dtype, entry.device), NAN);
    }
  };
  try {
    const size_t number = recording_.programs.size();
    const bool serves_again = earlier_ && !recording_.difference &&
                              number < earlier_->programs.size() &&
                              earlier_->programs[number]->stretch() == stretch;
    recording_.programs.push_back(serves_again
                                      ? earlier_->programs[number]
                                      : std::make_shared<Program>(trace, std::move(stretch)));
    recording_.programs.back()->run(trace, watcher_);
  } catch (...) {
    // Nothing goes on from these steps, and what they were to make must not pass for values.
    trace.steps.erase(trace.steps.begin() + static_cast<ptrdiff_t>(done_), trace.steps.end());
    last_with_list_ = 0;
    earlier_ = nullptr;
    settle(true);
    throw;
  }
  done_ = trace.steps.size();
  settle(false);
}

// The recorder holds every storage, so that an op never finds one free to be overwritten, whether a
// tool watches or not. Those that have memory and no other owner are let go from time to time.
void Recorder::drop_dead() {
  held_bytes_ = 0;
  std::erase_if(with_memory_, [&](const Storage* storage) {
    const auto found = entries_.find(storage);
    if (found == entries_.end() || !found->second.born) return true;
    if (!storage->has_one_owner()) {
      held_bytes_ += storage->bytes() + block_alignment;
      return false;
    }
    entries_.erase(found);
    return true;
  });
  sweep_at_ = 2 * held_bytes_ + (size_t{1} << 20);
}

Recording Recorder::finish(size_t& alive) {
  const size_t count = recording_.trace.steps.size();
  if (earlier_ && !recording_.difference && count < earlier_->trace.steps.size())
    recording_.difference = {find_difference(earlier_->trace, recording_.trace, count)};
  flush();
  alive = 0;
  for (auto& [storage, entry] : entries_) {
    if (!entry.born || entry.storage->has_one_owner()) continue;
    materialize(entry);
    ++alive;
  }
  return std::move(recording_);
}

void Recorder::abandon() noexcept {
  std::vector<Step>& steps = recording_.trace.steps;
  const auto writes_outside = [&](const Step& step) {
    return std::ranges::any_of(
        step.outputs, [&](const Array& x) { return states_[slot_of(x).index].has_values; });
  };
  steps.erase(
      std::remove_if(steps.begin() + static_cast<ptrdiff_t>(done_), steps.end(), writes_outside),
      steps.end());
  earlier_ = nullptr;
  strict_ = false;
  // The exception that is on its way is the one to tell of. After another, the values are NaN.
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      size_t alive = 0;
      finish(alive);
      return;
    } catch (const std::exception&) {
      continue;
    }
  }
}

}  // namespace spool::detail::graph
