#include <spool/core/graph/attributes.h>
#include <spool/core/parallel.h>
#include <spool/transforms/detail/c/plan.h>

#include <algorithm>

namespace spool::detail::c {
namespace {

using graph::slot_of;
using graph::Step;

// Marks all that follows from what is marked, or from random numbers. It may be read before that.
void spread_marks(const Snapshot& call, std::vector<bool>& marks) {
  const auto is_marked = [&](const Array& x) -> bool { return marks[slot_of(x).home]; };
  for (bool grows = true; std::exchange(grows, false);) {
    for (const Step& step : call.draft.steps) {
      if (!graph::is_live(step.instruction) && std::ranges::none_of(step.inputs, is_marked))
        continue;
      for (const Array& x : step.outputs) grows |= !is_marked(x), marks[slot_of(x).home] = true;
    }
  }
}

// The regions whose values may differ from call to call.
std::vector<bool> find_varying(const Snapshot& call) {
  std::vector<bool> varies;
  varies.reserve(call.regions.size());
  for (const Region& region : call.regions)
    varies.push_back(region.kind == Kind::input || region.kind == Kind::state);
  spread_marks(call, varies);
  for (const auto& [home, site] : call.reads) {
    if (varies[home]) {
      site->refuse(
          "reads a value on the host, which the file would keep for every input. For a branch or "
          "x[mask], use where.");
    }
  }
  for (size_t home = 0; home < varies.size(); ++home) {
    if (!varies[home] || !call.regions[home].is_kept) continue;
    (call.regions[home].maker ? *call.regions[home].maker : Site{"an input", call_stack()})
        .refuse(
            "gives a tensor that the function keeps: it binds a variable anew, or lets gradients "
            "add up. For state, write to a tensor that was there before, as in h.assign(next).");
  }
  return varies;
}

bool fills_much(const Step& step) {
  return step.outputs[0].numel() > 64 &&
         (std::holds_alternative<kernels::Ramp>(step.instruction) ||
          (std::holds_alternative<kernels::Copy>(step.instruction) &&
           kernels::is_host_number(step.inputs[0])));
}

// What does not vary has its values already, unless they were overwritten after a step had read
// them. A plain fill is less to keep than its result.
void fold_constants(Snapshot& call, std::vector<bool> stays) {
  const std::vector<graph::Usage> usage = call.draft.usage();
  for (size_t i = 0; i < call.draft.steps.size(); ++i) {
    for (const Array& x : call.draft.steps[i].inputs) {
      if (usage[slot_of(x).index].last_write > i && !call.region_of(x).is_kept)
        stays[slot_of(x).home] = true;
    }
  }
  spread_marks(call, stays);
  call.draft.keep_steps([&](const Step& step, size_t /*place*/) -> bool {
    if (step.outputs.empty()) return stays[slot_of(step.inputs[0]).home];
    const auto is_made_here = [&](const Array& x) {
      const Region& region = call.region_of(x);
      return stays[slot_of(x).home] || region.kind == Kind::output ||
             (usage[slot_of(x).index].writes == 1 && !region.is_kept && fills_much(step));
    };
    if (std::ranges::any_of(step.outputs, is_made_here)) return true;
    for (const Array& x : step.outputs) {
      Region& region = call.region_of(x);
      if (!region.values) region.values = kernels::move_to(*region.live, Device());
      region.kind = Kind::constant;
      slot_of(x).role = graph::Role::outside;
    }
    return false;
  });
  graph::simplify(call.draft);
}

std::span<const std::byte> bytes_shown(const Snapshot& call, const Array& x) {
  if (x.numel() == 0) return {};
  const auto [first, end] = reach_of(x);
  return {call.region_of(x).values->bytes() + first * size_of(x.dtype()),
          static_cast<size_t>((end - first) * size_of(x.dtype()))};
}

// All that has to be the same in each call, but for the constants' values.
Words describe_step(const Snapshot& call, const Step& step, std::map<uint32_t, size_t>& numbers) {
  Words words;
  graph::put_instruction(words, step.instruction);
  if (const auto* adam = std::get_if<kernels::AdamStep>(&step.instruction))
    put_words(words, adam->lr);
  if (const auto random = graph::random_state_of(step.instruction)) put_words(words, random->seed);
  for_each_operand(step, [&](const Array& x) {
    const Region& region = call.region_of(x);
    put_words(words, region.kind), put_words(words, x.dtype()), put_words(words, x.shape()),
        put_words(words, x.strides());
    if (region.kind == Kind::constant) return;
    put_words(words, x.offset());
    put_words(words, region.kind == Kind::state ? region.live->storage().mark()
                     : region.kind == Kind::input
                         ? slot_of(x).home
                         : numbers.try_emplace(slot_of(x).index, numbers.size()).first->second);
  });
  return words;
}

void compare_calls(Plan& plan, const Snapshot& next) {
  const std::vector<Step>&steps = plan.draft.steps, &others = next.draft.steps;
  std::map<uint32_t, size_t> numbers, other_numbers;
  for (size_t i = 0; i < std::max(steps.size(), others.size()); ++i) {
    bool is_same =
        i < std::min(steps.size(), others.size()) &&
        describe_step(plan, steps[i], numbers) == describe_step(next, others[i], other_numbers);
    for (size_t j = 0; is_same && j < steps[i].inputs.size(); ++j) {
      if (plan.region_of(steps[i].inputs[j]).kind != Kind::constant) continue;
      const auto a = bytes_shown(plan, steps[i].inputs[j]),
                 b = bytes_shown(next, others[i].inputs[j]);
      is_same = a.data() == b.data() || std::ranges::equal(a, b);
    }
    if (!is_same) {
      (i < others.size() ? next.sites[others[i].origin] : plan.sites[steps[i].origin])
          ->refuse(
              "is not the same at the next call: the function has a number, a shape or a branch "
              "that changes, "
              "binds a tensor variable anew, or lets gradients add up. Keep what changes in a "
              "tensor that it writes to.");
    }
    if (graph::is_live(steps[i].instruction))
      plan.next.emplace(steps[i].origin, others[i].instruction);
  }
}

bool is_check(const Step& step) { return std::holds_alternative<kernels::Check>(step.instruction); }

// The checks go first, with all that has to come before them. What that overwrites of the state is
// copied before it.
void put_checks_first(Plan& plan) {
  std::vector<Step>& steps = plan.draft.steps;
  std::vector<bool> is_used(plan.draft.slots.size()), is_written(plan.draft.slots.size()),
      is_early(steps.size());
  const auto among = [](const std::vector<bool>& marks) {
    return [&marks](const Array& x) -> bool { return marks[slot_of(x).index]; };
  };
  for (size_t i = steps.size(); i-- > 0;) {
    is_early[i] = is_check(steps[i]) || std::ranges::any_of(steps[i].outputs, among(is_used)) ||
                  std::ranges::any_of(steps[i].inputs, among(is_written));
    if (!is_early[i]) continue;
    for_each_operand(steps[i], [&](const Array& x) { is_used[slot_of(x).index] = true; });
    for (const Array& x : steps[i].outputs) is_written[slot_of(x).index] = true;
  }
  std::vector<Step> ordered;
  for (size_t index = 0; index < is_written.size(); ++index) {
    graph::Slot& slot = *plan.draft.slots[index];
    if (!is_written[index] || plan.regions[slot.home].kind != Kind::state) continue;
    const Array all =
        Array::on_storage(slot, plan.regions[slot.home].values->shape(), slot.dtype, Device());
    const Array old = plan.add_region({Kind::temporary}, all.numel(), slot.dtype);
    ordered.push_back({kernels::Copy(), {all}, {old}, {}, plan.sites.size()});
    plan.restorations.push_back({kernels::Copy(), {old}, {all}, {}, plan.sites.size()});
  }
  plan.sites.push_back(std::make_shared<const Site>(Site{"in case a check fails", {}}));
  for (const bool early : {true, false}) {
    for (size_t i = 0; i < steps.size(); ++i) {
      if (is_early[i] == early) ordered.push_back(std::move(steps[i]));
    }
  }
  steps = std::move(ordered);
}

// Each temporary takes the first gap that it fits, or the place of an input that a map is done
// with.
void place_temporaries(Plan& plan) {
  const std::vector<Step>& steps = plan.draft.steps;
  std::vector<graph::Usage> usage = plan.draft.usage();
  const auto last_check = static_cast<size_t>(
      std::ranges::find_if(steps.rbegin(), steps.rend(), is_check).base() - steps.begin());
  for (const Step& step : plan.restorations)
    usage[slot_of(step.inputs[0]).index].last_use = last_check - 1;
  std::map<DType, std::map<int64_t, int64_t>> taken;  // the starts and the ends
  plan.offsets.assign(plan.draft.slots.size(), -1);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const auto ends_here = [&](const Array& x) {
      return !slot_of(x).is_outside() && usage[slot_of(x).index].last_use == i;
    };
    const auto gives_way = [&](const Array& x) {
      const auto is_apart = [&](const Array& other) {
        return &slot_of(other) != &slot_of(x) || graph::lie_alike(x, other);
      };
      return ends_here(x) && graph::fills_slot(x) && graph::fills_slot(step.outputs[0]) &&
             graph::lie_alike(x, step.outputs[0]) && std::ranges::all_of(step.inputs, is_apart);
    };
    const Array* donor = step.inputs.end();
    for_each_operand(step, [&](const Array& x) {
      int64_t& offset = plan.offsets[slot_of(x).index];
      if (slot_of(x).is_outside() || offset >= 0) return;
      if (std::holds_alternative<kernels::Map>(step.instruction) && &x == step.outputs.data())
        donor = std::ranges::find_if(step.inputs, gives_way);
      if (donor != step.inputs.end()) return void(offset = plan.offsets[slot_of(*donor).index]);
      const auto size =
          std::max<int64_t>(static_cast<int64_t>(x.storage().bytes()) / size_of(x.dtype()), 1);
      const int64_t unit = size < 16 ? 1 : 16;
      offset = 0;
      for (const auto& [start, end] : taken[x.dtype()]) {
        if (offset + size <= start) break;
        offset = divide_up(end, unit) * unit;
      }
      taken[x.dtype()][offset] = offset + size;
      plan.temporaries[x.dtype()] = std::max(plan.temporaries[x.dtype()], offset + size);
    });
    for_each_operand(step, [&](const Array& x) {
      if (ends_here(x) && (donor == step.inputs.end() || &slot_of(x) != &slot_of(*donor)))
        taken[x.dtype()].erase(plan.offsets[slot_of(x).index]);
    });
  }
}

}  // namespace

std::pair<int64_t, int64_t> reach_of(const Array& x) {
  int64_t first = x.offset() / size_of(x.dtype()), last = first;
  for (int axis = 0; axis < x.rank(); ++axis)
    (x.stride(axis) < 0 ? first : last) += (x.size(axis) - 1) * x.stride(axis);
  return {first, last + 1};
}

Plan make_plan(std::array<Snapshot, 2> calls) {
  for (Snapshot& call : calls) fold_constants(call, find_varying(call));
  Plan plan{std::move(calls[0])};
  compare_calls(plan, calls[1]);
  put_checks_first(plan);
  place_temporaries(plan);
  return plan;
}

}  // namespace spool::detail::c
