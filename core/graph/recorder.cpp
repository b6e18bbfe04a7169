#include <spool/core/graph/attributes.h>
#include <spool/core/graph/form.h>
#include <spool/core/graph/recorder.h>
#include <spool/core/kernels/attachment.h>
#include <spool/core/kernels/launch.h>

#include <algorithm>
#include <cmath>

namespace spool::detail::graph {
namespace {

// Optimizing a step takes about as long as going through so many elements.
constexpr int64_t elements_worth_a_step = 30'000;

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

void give_memory(Storage& storage, DType dtype, Device device, bool spoilt) {
  if (!storage.is_late()) return;
  storage.adopt(*Storage::make_on(device, storage.bytes(), dtype));
  if (spoilt) kernels::fill(all_of_storage(storage, dtype, device), NAN);
}

void Recording::run(Backup& backup, bool is_last, Watcher watcher) {
  const Interception none(nullptr);
  const auto empty_homes = [&] {
    for (const uint32_t slot : bound) homes[slot] = {};
  };
  try {
    for (Program& program : programs)
      program.run(homes, backup, is_last && &program == &programs.back(), watcher);
  } catch (...) {
    SmallVector<std::pair<Ref<Storage>, const Slot*>, 8> wanted;
    for (const Ref<Slot>& slot : kept) wanted.push_back({homes[slot->index].storage, slot.get()});
    empty_homes();
    for (const auto& [storage, slot] : wanted) {
      if (storage) give_memory(*storage, slot->dtype, slot->device, true);
    }
    throw;
  }
  empty_homes();
}

void Recorder::add_made(Storage& storage, Device device, DType dtype) {
  entries_.emplace(&storage,
                   Entry{Ref<Storage>::share(storage), device, dtype, Kind::made, 0, is_exact()});
}

void Recorder::add_constant(Storage& storage, DType dtype) {
  entries_.emplace(&storage, Entry{Ref<Storage>::share(storage), {}, dtype, Kind::constant});
}

bool Recorder::add_given(Storage& storage, int64_t shift, Device device, DType dtype) {
  const Entry entry{Ref<Storage>::share(storage), device, dtype, Kind::given, shift};
  return entries_.emplace(&storage, entry).second;
}

bool Recorder::writes_to(const Storage& storage) const {
  const auto found = entries_.find(&storage);
  return found != entries_.end() && found->second.is_written;
}

std::optional<uint32_t> Recorder::slot_for(const Storage& storage) const {
  const auto found = entries_.find(&storage);
  if (found == entries_.end() || found->second.slot == no_slot) return std::nullopt;
  return found->second.slot;
}

Array Recorder::placed(const Array& array, bool for_writing) {
  Storage& storage = array.storage();
  auto found = entries_.find(&storage);
  if (found == entries_.end()) {
    storage.require_memory();
    has_met_a_stranger_ = true;
    add_given(storage, 0, array.device(), array.dtype());
    found = entries_.find(&storage);
  }
  Entry& entry = found->second;
  has_met_a_stranger_ |= for_writing && entry.kind == Kind::constant;  // then it is none
  entry.is_written |= for_writing;
  if (entry.slot == no_slot) {
    entry.slot = static_cast<uint32_t>(slots_.size());
    slots_.emplace_back(
        new Slot(entry.slot, Role::local, storage.bytes(), entry.device, entry.dtype));
    owners_.push_back(&entry);
  }
  return array.on(*slots_[entry.slot], -entry.shift);
}

// Its parts can then be fused.
bool Recorder::takes_apart(const Instruction& instruction, Operands inputs, Operands outputs,
                           bool exact) const {
  exact |= is_exact();
  return instruction.visit([&]<class I>(const I& each) {
    if constexpr (std::same_as<I, kernels::Matmul>) {
      if (exact || inputs[0]->shape()[-1] > 1 || !outputs[0]->is_dense()) return false;
      multiply_outer(each, inputs, *outputs[0]);
      return true;
    }
    if constexpr (kernels::FastPath<I>) {
      const Device device = kernels::device_of(outputs);
      bool apart = device.is_cpu() ? !kernels::cpu::Runs<I>
                                   : !kernels::attachment_of(device).backend().supports(each);
      if constexpr (requires { splits_well(each, inputs, outputs); })
        apart |= !exact && splits_well(each, inputs, outputs);
      if (apart) decompose(each, inputs, outputs);
      return apart;
    }
    return false;
  });
}

void Recorder::add(const Instruction& instruction, Operands inputs, Operands outputs, bool exact) {
  Step step{instruction, {}, {}, {}, steps_.size(), exact || is_exact()};
  for (const Array* input : inputs) step.inputs.emplace_back(placed(*input, false));
  for (const Array* output : outputs) step.outputs.emplace_back(placed(*output, true));
  own_lists(step, last_with_list_);
  if (!is_exact()) {
    for_each_operand(step, [&](const Array& x) {
      elements_ += x.device().is_cpu() ? x.numel() : elements_worth_a_step;
    });
  }
  if (steps_.emplace_back(std::move(step)).lists) last_with_list_ = &steps_.back();
}

Draft Recorder::draft_of(size_t begin, size_t end, const std::vector<Role>& roles) {
  Draft draft;
  draft.steps.reserve(end - begin);
  std::vector<Slot*> own(slots_.size());
  for (size_t i = begin; i < end; ++i) {
    for_each_operand(draft.steps.emplace_back(std::move(steps_[i])), [&](Array& x) {
      const Slot& slot = slot_of(x);
      if (!own[slot.index]) own[slot.index] = &draft.add_slot(slot, roles[slot.index]);
      x.put_on(*own[slot.index]);
    });
  }
  return draft;
}

Recording Recorder::finish(bool for_reuse, bool ends_call) {
  const size_t count = steps_.size();
  const size_t exact = std::min(exact_steps_, count);
  const bool is_worth = elements_ >= elements_worth_a_step * static_cast<int64_t>(count - exact);
  std::vector<bool> is_used_later(slots_.size());
  for (size_t i = exact; i < count; ++i) {
    steps_[i].exact |= !is_worth;
    for_each_operand(steps_[i], [&](const Array& x) { is_used_later[slot_of(x).index] = true; });
  }

  Recording recording;
  recording.instructions = count;
  recording.homes.resize(slots_.size());
  std::vector<Role> early(slots_.size(), Role::outside), late = early;
  for (const Entry* entry : owners_) {
    const uint32_t slot = entry->slot;
    const bool is_wanted = entry->kind != Kind::made || !entry->storage->has_one_owner();
    if (is_wanted) recording.homes[slot] = {entry->storage, entry->shift};
    if (entry->kind != Kind::constant && (is_wanted || (entry->is_early && is_used_later[slot])))
      recording.bound.push_back(slot);
    if (entry->kind != Kind::made) continue;
    if (is_wanted) recording.kept.push_back(slots_[slot]);
    early[slot] = is_wanted || is_used_later[slot] ? Role::kept : Role::local;
    if (!entry->is_early) late[slot] = is_wanted ? Role::kept : Role::local;
  }
  if (exact > 0) recording.programs.emplace_back(draft_of(0, exact, early), for_reuse, ends_call);
  if (exact < count)
    recording.programs.emplace_back(draft_of(exact, count, late), for_reuse || is_worth, ends_call);

  for (const auto& [storage, entry] : entries_) {
    const bool is_unused = entry.kind == Kind::made && entry.slot == no_slot;
    if (is_unused && !storage->has_one_owner())
      give_memory(*entry.storage, entry.dtype, entry.device);
  }
  return recording;
}

}  // namespace spool::detail::graph
