#include <spool/core/graph/attributes.h>
#include <spool/core/graph/task.h>
#include <spool/core/kernels/attachment.h>
#include <spool/core/kernels/launch.h>

#include <fmt/format.h>

#include <algorithm>

namespace spool::detail::graph {

namespace {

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
  if (device_.is_cpu() && optimizes) bind();
}

Program::~Program() = default;

size_t Program::kernels() const { return tasks_.size(); }

void Program::for_each_live(FunctionRef<void(size_t, Instruction&)> visit) {
  for (Task& task : tasks_) {
    if (is_live(task.step.instruction)) visit(task.step.origin, task.step.instruction);
  }
}

void Program::take_memory(std::span<Home> homes) {
  for (Slot* slot : outside_) {
    auto& [storage, shift] = homes[slot->home];
    if (!storage || storage->is_late()) {  // it was made before these steps, and is still empty
      Ref<Storage> block = Storage::make_on(slot->device, slot->bytes(), slot->dtype);
      block->era = storage_era;
      storage ? storage->adopt(*block) : void(storage = std::move(block));
    }
    if (slot->device.is_cpu()) slot->point_at(storage->data() + shift);
  }
  for (Slot* slot : small_kept_) {
    const Ref<Storage>& home = homes[slot->home].storage;
    Ref<Storage>& block = blocks_[slot->index];
    block = home && home->data() ? home : Storage::make(slot->bytes());
    slot->point_at(block->data());
  }
}

void Program::run_tasks(std::span<const Home> homes, Backup& backup, bool is_last, Watcher watcher,
                        size_t& done) {
  const size_t safe = tasks_.size() - (is_last ? last_writes_ : 0);
  const bool may_hurry = !watcher && (is_last || last_writes_ == 0);
  while (done < tasks_.size()) {
    const Task& task = tasks_[done];
    if (may_hurry && task.plain_until > done) {
      const auto* end = binder_.calls.data() + tasks_[task.plain_until - 1].end_call;
      for (const auto* call = &binder_.calls[task.first_call]; call != end; ++call) call->run();
      done = task.plain_until;
      continue;
    }
    const auto run_it = [&] {
      run_task(task, homes, task.writes_outside && done < safe ? &backup : nullptr);
    };
    watcher ? watcher(name_of(task.step.instruction), run_it) : run_it();
    ++done;
  }
}

void Program::run(std::span<Home> homes, Backup& backup, bool is_last, Watcher watcher) {
  const Ref<Storage> arena = in_arena_.empty() ? Ref<Storage>() : Storage::make(arena_bytes_);
  if (arena && std::exchange(last_arena_, arena->data()) != arena->data()) {
    for (const auto& [slot, offset] : in_arena_) slot->point_at(arena->data() + offset);
  }
  size_t done = 0;
  const auto run_all = [&] { run_tasks(homes, backup, is_last, watcher, done); };
  try {
    take_memory(homes);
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
  if (task.is_bound()) {
    for (size_t call = task.first_call; call < task.end_call; ++call) binder_.calls[call].run();
  } else if (task.interpreter) {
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
