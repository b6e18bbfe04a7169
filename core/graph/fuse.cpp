#include <spool/core/graph/attributes.h>
#include <spool/core/graph/draft.h>
#include <spool/core/graph/group.h>
#include <spool/core/parallel.h>

#include <algorithm>

namespace spool::detail::graph {
namespace {

// A group, or one step that runs as it is.
struct Stage {
  Step* first;
  std::unique_ptr<Group> group;
};

// A group of one gains only the planning that was done ahead, which counts for a small step.
bool runs_better_alone(const Step& step) {
  bool is_large = !step.outputs[0].device().is_cpu();
  for_each_operand(step, [&](const Array& x) { is_large |= x.numel() > chunk_elements / 8; });
  return is_large;
}

// Whether running the step early keeps no more memory alive than running it in its place.
bool may_move_up(const Step& step, size_t place, const std::vector<Usage>& usage) {
  constexpr size_t negligible_bytes = 4096;
  const size_t made = step.outputs[0].storage().bytes();
  return made <= negligible_bytes || std::ranges::any_of(step.inputs, [&](const Array& x) {
           const Slot& slot = slot_of(x);
           const bool is_last = slot.role == Role::local && usage[slot.index].last_use == place;
           return (is_last && slot.bytes() >= made) ||
                  static_cast<size_t>(x.numel() * size_of(x.dtype())) >= 8 * made;
         });
}

}  // namespace

// A step moves up to the stage that it has to wait for, and joins that or else the latest one.
void fuse(Draft& draft) {
  std::vector<Stage> stages(1);
  // For each slot, the last stage that writes it and the last that uses it. Stage 0 is nothing.
  std::vector<size_t> writer(draft.slots.size());
  std::vector<size_t> user(draft.slots.size());
  size_t last_check = 0;

  const std::vector<Usage> usage = draft.usage();

  for (size_t place = 0; place < draft.steps.size(); ++place) {
    Step& step = draft.steps[place];
    size_t earliest = 0;
    for (const Array& input : step.inputs)
      earliest = std::max(earliest, writer[slot_of(input).index]);
    for (const Array& output : step.outputs) {
      earliest = std::max(earliest, user[slot_of(output).index]);
      if (slot_of(output).is_outside()) earliest = std::max(earliest, last_check);
    }

    const bool is_last_write = place + draft.last_writes >= draft.steps.size();
    const std::optional<Form> form = is_last_write ? std::nullopt : form_of(step);
    const auto joins = [&](size_t stage) {
      return form && stages[stage].group && stages[stage].group->join(step, *form);
    };
    size_t stage = stages.size() - 1;
    if (form && earliest < stage && may_move_up(step, place, usage) && joins(earliest)) {
      stage = earliest;
    } else if (!joins(stage)) {
      stages.push_back({&step, form ? std::make_unique<Group>(step.outputs[0].device()) : nullptr});
      if (!joins(++stage)) stages.back().group.reset();
    }

    if (may_fail(step.instruction)) last_check = stage;
    for (const Array& output : step.outputs) writer[slot_of(output).index] = stage;
    for_each_operand(step, [&](const Array& x) {
      user[slot_of(x).index] = std::max(user[slot_of(x).index], stage);
    });
  }

  std::vector<Step> steps;
  steps.reserve(stages.size());
  for (size_t i = 1; i < stages.size(); ++i) {
    const auto& [first, group] = stages[i];
    if (!group || (group->size() == 1 && runs_better_alone(*first))) {
      steps.push_back(std::move(*first));
      continue;
    }
    steps.push_back(group->finish(
        [&](const Slot& slot) { return slot.role != Role::local || user[slot.index] > i; }));
  }
  draft.steps = std::move(steps);
}

}  // namespace spool::detail::graph
