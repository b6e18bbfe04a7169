#include <spool/core/graph/attributes.h>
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

}  // namespace

// A step moves up to the stage that it has to wait for, and joins that or else the latest one.
void fuse(Draft& draft) {
  std::vector<Stage> stages(1);
  // For each region, the last stage that writes it and the last that uses it. Stage 0 is nothing.
  std::vector<size_t> writer(draft.regions());
  std::vector<size_t> user(draft.regions());
  size_t last_check = 0;

  for (Step& step : draft.steps) {
    size_t earliest = 0;
    for (const Array& input : step.inputs)
      earliest = std::max(earliest, writer[draft.region_of(input)]);
    for (const Array& output : step.outputs) {
      earliest = std::max(earliest, user[draft.region_of(output)]);
      if (slot_of(output).is_outside()) earliest = std::max(earliest, last_check);
    }

    const std::optional<Form> form = form_of(step);
    const auto joins = [&](size_t stage) {
      return form && stages[stage].group && stages[stage].group->join(step, *form);
    };
    size_t stage = stages.size() - 1;
    if (earliest < stage && joins(earliest)) {
      stage = earliest;
    } else if (!joins(stage)) {
      stages.push_back(
          {&step, form ? std::make_unique<Group>(draft, step.outputs[0].device()) : nullptr});
      if (!joins(++stage)) stages.back().group.reset();
    }

    if (may_fail(step.instruction)) last_check = stage;
    for (const Array& output : step.outputs) writer[draft.region_of(output)] = stage;
    for_each_operand(step, [&](const Array& x) {
      user[draft.region_of(x)] = std::max(user[draft.region_of(x)], stage);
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
        [&](const Slot& slot) { return slot.role != Role::local || user[slot.index + 1] > i; }));
  }
  draft.steps = std::move(steps);
}

}  // namespace spool::detail::graph
