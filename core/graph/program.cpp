#include <spool/core/detail/offset_allocator.h>
#include <spool/core/graph/attributes.h>
#include <spool/core/graph/program.h>
#include <spool/core/kernels/attachment.h>
#include <spool/core/kernels/cpu/fused/interpreter.h>
#include <spool/core/kernels/launch.h>

#include <fmt/format.h>

#include <algorithm>

namespace spool::detail::graph {

struct Program::Task {
  // A slot's first use. It may take over the block of an input that it is the last to need.
  struct FirstUse {
    Slot* slot;
    Slot* donor;
  };

  Step step;
  SmallVector<const Array*, 6> operands = {};
  SmallVector<FirstUse, 2> first_uses = {};
  SmallVector<uint32_t, 4> deaths = {};
  std::unique_ptr<kernels::cpu::Interpreter> interpreter = {};
  bool writes_outside = false;
  bool on_cpu = true;

  Operands inputs() const { return {operands.data(), step.inputs.size()}; }
  Operands outputs() const { return {operands.data() + step.inputs.size(), step.outputs.size()}; }
};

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

std::string describe_operands(const auto& arrays) {
  std::string text;
  for (const Array& array : arrays) {
    constexpr std::array letters = {"x", "t", "y"};
    const Slot& slot = slot_of(array);
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ", ",
                        letters.at(static_cast<size_t>(slot.role)), slot.index, array.shape());
  }
  return text;
}

}  // namespace

Program::Program(Draft draft, bool optimizes, bool ends_call) {
  if (optimizes) {
    simplify(draft);
    work_before_unpooling(draft);
    finish_products(draft);
  }
  if (ends_call) put_writes_last(draft);
  if (optimizes) fuse(draft);
  last_writes_ = draft.last_writes;
  slots_ = std::move(draft.slots);
  blocks_.resize(slots_.size());
  tasks_.reserve(draft.steps.size());
  for (Step& step : draft.steps) {
    Task& task = tasks_.emplace_back(Task{std::move(step)});
    for_each_operand(task.step, [&](const Array& operand) {
      task.operands.push_back(&operand);
      task.on_cpu &= operand.device().is_cpu();
      if (!operand.device().is_cpu()) device_ = operand.device();
    });
    for (const Array& output : task.step.outputs)
      task.writes_outside |= slot_of(output).is_outside();
    const auto* fused = std::get_if<kernels::Fused>(&task.step.instruction);
    if (fused && task.on_cpu)
      task.interpreter =
          std::make_unique<kernels::cpu::Interpreter>(*fused, task.inputs(), task.outputs());
  }
  plan();
  if (device_.is_cpu()) plan_arena();
}

Program::~Program() = default;

size_t Program::kernels() const { return tasks_.size(); }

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

void Program::for_each_live(FunctionRef<void(size_t, Instruction&)> visit) {
  for (Task& task : tasks_) {
    if (is_live(task.step.instruction)) visit(task.step.origin, task.step.instruction);
  }
}

void Program::run(std::span<Home> homes, Backup& backup, bool is_last, Watcher watcher) {
  for (Slot* slot : outside_) {
    auto& [storage, shift] = homes[slot->home];
    if (!storage || storage->is_late()) {  // it was made before these steps, and is still empty
      Ref<Storage> block = Storage::make_on(slot->device, slot->bytes(), slot->dtype);
      block->era = storage_era;
      storage ? storage->adopt(*block) : void(storage = std::move(block));
    }
    if (slot->device.is_cpu()) slot->point_at(storage->data() + shift);
  }
  const Ref<Storage> arena = in_arena_.empty() ? Ref<Storage>() : Storage::make(arena_bytes_);
  if (arena && std::exchange(last_arena_, arena->data()) != arena->data()) {
    for (const auto& [slot, offset] : in_arena_) slot->point_at(arena->data() + offset);
  }
  size_t done = 0;
  const auto run_all = [&] {
    const Task* safe = tasks_.data() + tasks_.size() - (is_last ? last_writes_ : 0);
    for (const Task& task : tasks_) {
      Backup* own = task.writes_outside && &task < safe ? &backup : nullptr;
      if (!watcher) {
        run_task(task, homes, own);
      } else {
        watcher(name_of(task.step.instruction), [&] { run_task(task, homes, own); });
      }
      ++done;
    }
  };
  try {
    // Making a device's graph pays only for a program that runs again and again.
    const bool as_one = std::exchange(has_run_, true) && !device_.is_cpu() && !watcher;
    as_one ? kernels::attachment_of(device_).run_as_one(run_all) : run_all();
  } catch (...) {
    for (; done < tasks_.size(); ++done) {
      for (const Array& output : tasks_[done].step.outputs) blocks_[slot_of(output).index] = {};
    }
    for (const Slot* slot : kept_) {
      if (blocks_[slot->index] && device_.is_cpu()) hand_over(*slot, homes);
    }
    std::ranges::fill(blocks_, Ref<Storage>());
    throw;
  }
  for (const Slot* slot : kept_) hand_over(*slot, homes);
}

void Program::hand_over(const Slot& kept, std::span<Home> homes) {
  Ref<Storage> block = std::move(blocks_[kept.index]);
  Ref<Storage>& home = homes[kept.home].storage;
  block->era = storage_era;
  home ? home->adopt(*block) : void(home = std::move(block));
}

Array Program::at_home(const Array& operand, std::span<const Home> homes) const {
  const Slot& slot = slot_of(operand);
  const Home& home = homes[slot.home];
  if (slot.is_outside()) return operand.on(*home.storage, home.shift);
  return blocks_[slot.index] ? operand.on(*blocks_[slot.index]) : operand;
}

void Program::run_task(const Task& task, std::span<const Home> homes, Backup* backup) {
  for (const auto& [slot, donor] : task.first_uses) {
    Ref<Storage>& block = blocks_[slot->index];
    block =
        donor ? blocks_[donor->index] : Storage::make_on(slot->device, slot->bytes(), slot->dtype);
    slot->point_at(block->data());
  }
  const Step& step = task.step;
  for (size_t i = 0; backup && i < step.outputs.size(); ++i) {
    if (!slot_of(step.outputs[i]).is_outside()) continue;
    const Array first = at_home(*task.operands[0], homes);
    backup->keep(step.instruction, &first, at_home(step.outputs[i], homes));
  }
  if (task.interpreter) {
    task.interpreter->run(task.inputs(), task.outputs());
  } else if (task.on_cpu) {
    step.instruction.visit(
        [&](const auto& each) { kernels::run_on_cpu(each, task.inputs(), task.outputs()); });
  } else {
    // A device's back end takes the storages themselves, for their mirrors and their versions.
    SmallVector<Array, 8> arrays;
    for (const Array* operand : task.operands) arrays.push_back(at_home(*operand, homes));
    SmallVector<const Array*, 8> pointers;
    for (const Array& array : arrays) pointers.push_back(&array);
    const Operands all(pointers.data(), pointers.size());
    kernels::launch_any(step.instruction, all.first(step.inputs.size()),
                        all.subspan(step.inputs.size()));
  }
  for (const uint32_t index : task.deaths) blocks_[index] = {};
}

std::string Program::to_string() const {
  std::string text;
  for (const Task& task : tasks_) {
    const Step& step = task.step;
    text += fmt::format("{}{}{} of {}\n", describe_operands(step.outputs),
                        step.outputs.empty() ? "" : " = ", name_of(step.instruction),
                        step.inputs.empty() ? "nothing" : describe_operands(step.inputs));
  }
  return text;
}

}  // namespace spool::detail::graph
