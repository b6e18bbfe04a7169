// What a Program works out ahead: where its slots lie, and the calls that its small steps come to.
#include <spool/core/detail/offset_allocator.h>
#include <spool/core/graph/task.h>
#include <spool/core/kernels/cpu/run.h>

#include <algorithm>

namespace spool::detail::graph {
namespace {

// For each output of a step, the inputs that it may be written over, element for element.
std::vector<std::vector<size_t>> overwritable_inputs(const Step& step) {
  std::vector<std::vector<size_t>> choices(step.outputs.size());
  const auto offer = [&](size_t output, size_t input) {
    const Array& x = step.inputs[input];
    const auto shares_slot = [&](const Array& other) { return &other.storage() == &x.storage(); };
    if (slot_of(x).role == Role::local && lie_alike(x, step.outputs[output]) && fills_slot(x) &&
        x.device() == step.outputs[output].device() && fills_slot(step.outputs[output]) &&
        std::ranges::count_if(step.inputs, shares_slot) == 1)
      choices[output].push_back(input);
  };
  if (std::holds_alternative<kernels::Map>(step.instruction)) {
    for (size_t input = 0; input < step.inputs.size(); ++input) offer(0, input);
  }
  const auto* fused = std::get_if<kernels::Fused>(&step.instruction);
  // A group of many operands is a long chain on small ones, where memory is no concern.
  if (!fused || step.inputs.size() > kernels::most_values_on_gpu) return choices;
  std::vector<size_t> last_reader(fused->inputs.size() + fused->nodes.size());
  for (size_t i = 0; i < fused->nodes.size(); ++i) {
    for (const uint32_t value : fused->nodes[i].arguments) last_reader[value] = i;
  }
  for (size_t i = 0; i < fused->nodes.size(); ++i) {
    const kernels::Fused::Node& node = fused->nodes[i];
    if (node.output < 0 || node.extent != fused->grid.whole()) continue;
    const size_t end = i + (std::holds_alternative<kernels::Map>(node.work) ? 1 : 0);
    for (size_t input = 0; input < fused->inputs.size(); ++input) {
      if (fused->inputs[input] == node.extent && last_reader[input] < end)
        offer(node.output, input);
    }
  }
  return choices;
}

bool bind_step(const Instruction& instruction, Operands inputs, Operands outputs,
               kernels::cpu::Binder& binder) {
  return instruction.visit([&](const auto& each) {
    if constexpr (requires { kernels::cpu::bind_calls(each, inputs, outputs, binder); })
      return kernels::cpu::bind_calls(each, inputs, outputs, binder);
    return false;
  });
}

}  // namespace

void Program::plan() {
  std::vector<const Task*> last(slots_.size());
  for (const Task& task : tasks_) {
    for (const Array* operand : task.operands) last[slot_of(*operand).index] = &task;
  }
  enum class State : uint8_t { unused, alive, taken_over, dead };
  std::vector<State> states(slots_.size(), State::unused);
  for (Task& task : tasks_) {
    const auto choices = overwritable_inputs(task.step);
    const auto donor_for = [&](size_t operand) -> Slot* {
      if (operand < task.step.inputs.size()) return nullptr;
      for (const size_t input : choices[operand - task.step.inputs.size()]) {
        Slot& slot = slot_of(task.step.inputs[input]);
        const auto is_written = [&](const Array& x) { return &slot_of(x) == &slot; };
        if (last[slot.index] != &task || states[slot.index] != State::alive ||
            std::ranges::any_of(task.step.outputs, is_written))
          continue;
        states[slot.index] = State::taken_over;
        return &slot;
      }
      return nullptr;
    };
    for (size_t i = 0; i < task.operands.size(); ++i) {
      Slot& slot = slot_of(*task.operands[i]);
      if (states[slot.index] != State::unused) continue;
      states[slot.index] = State::alive;
      if (slot.role == Role::kept) kept_.push_back(&slot);
      slot.is_outside() ? outside_.push_back(&slot)
                        : task.first_uses.push_back({&slot, donor_for(i)});
    }
    for (const Array* operand : task.operands) {
      const Slot& slot = slot_of(*operand);
      if (slot.role == Role::local && last[slot.index] == &task &&
          std::exchange(states[slot.index], State::dead) != State::dead)
        task.deaths.push_back(slot.index);
    }
  }
}

void Program::plan_arena() {
  constexpr int64_t largest_slot = 16 << 10, largest_arena = 224 << 10, outside_it = -1;
  OffsetAllocator arena;
  std::vector<int64_t> offsets(slots_.size(), outside_it);
  for (Task& task : tasks_) {
    for (auto [slot, donor] : std::exchange(task.first_uses, {})) {
      const auto bytes = static_cast<int64_t>(slot->bytes());
      if (slot->role == Role::kept && slot->bytes() <= Storage::most_bytes_ahead) {
        small_kept_.push_back(slot);
        continue;
      }
      const bool is_in_arena = donor && offsets[donor->index] != outside_it;
      if (slot->role != Role::local || (donor && !is_in_arena) ||
          (!donor && (bytes > largest_slot || !arena.has_room(bytes, largest_arena)))) {
        task.first_uses.push_back({slot, is_in_arena ? nullptr : donor});
        continue;
      }
      offsets[slot->index] =
          donor ? std::exchange(offsets[donor->index], outside_it) : arena.take(bytes);
      in_arena_.emplace_back(slot, offsets[slot->index]);
    }
    for (const uint32_t index : std::exchange(task.deaths, {})) {
      if (offsets[index] == outside_it) {
        task.deaths.push_back(index);
      } else {
        arena.give_back(offsets[index], static_cast<int64_t>(slots_[index]->bytes()));
      }
    }
  }
  arena_bytes_ = arena.bytes();
}

void Program::bind() {
  using kernels::cpu::Binder;
  // Block 0 lies at the arena's end.
  slots_.emplace_back(
      new Slot(static_cast<uint32_t>(slots_.size()), Role::local, 0, Device(), DType::u8));
  for (Task& task : tasks_) {
    for (size_t i = 0; i < task.operands.size(); ++i)
      slot_of(*task.operands[i]).point_at(Binder::stand_in(i + 1));
    binder_.next_instruction();
    task.first_call = static_cast<uint32_t>(binder_.calls.size());
    if (task.interpreter && task.interpreter->bind(task.inputs(), task.outputs(), binder_))
      task.interpreter.reset();
    bind_step(task.step.instruction, task.inputs(), task.outputs(), binder_);
    task.end_call = static_cast<uint32_t>(binder_.calls.size());
  }
  for (const Task& task : tasks_) {
    for (size_t call = task.first_call; call < task.end_call; ++call) {
      binder_.for_each_stand_in(call, [&](std::byte*& address, size_t block, int64_t offset) {
        (block == 0 ? *slots_.back() : slot_of(*task.operands[block - 1]))
            .addresses.emplace_back(&address, offset);
      });
    }
  }
  if (binder_.most_taken > 0 || !slots_.back()->addresses.empty())
    in_arena_.emplace_back(slots_.back().get(),
                           std::exchange(arena_bytes_, arena_bytes_ + binder_.most_taken));

  for (auto i = static_cast<uint32_t>(tasks_.size()), end = i; i-- > 0;) {
    Task& task = tasks_[i];
    const bool needs_backup = task.writes_outside && i + last_writes_ < tasks_.size();
    if (!task.is_bound() || !task.first_uses.empty() || !task.deaths.empty() || needs_backup)
      end = i;
    task.plain_until = end;
  }
}

}  // namespace spool::detail::graph
