#include <spool/core/graph/attributes.h>
#include <spool/core/graph/draft.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

namespace spool::detail::graph {
namespace {

using kernels::Copy;
using kernels::Map;

// Which slot stands for which from now on.
class Renaming {
 public:
  explicit Renaming(const Draft& draft) : to_(draft.slots.size()) {}

  void set(uint32_t from, Slot& to) { to_[from] = &to; }
  void apply(Array& array) const {
    if (Slot* to = to_[slot_of(array).index]) array.put_on(*to);
  }
  void apply(Step& step) const {
    for_each_operand(step, [&](Array& operand) { apply(operand); });
  }
  /// The storage that `from` was to fill gets the values of `to`, which is local if that is kept.
  void merge(Slot& from, Slot& to) {
    if (from.role == Role::kept) {
      to.role = std::exchange(from.role, Role::local);
      to.home = from.home;
    }
    set(from.index, to);
  }

 private:
  std::vector<Slot*> to_;
};

bool is_elementwise(const Step& step) {
  return std::holds_alternative<Copy>(step.instruction) ||
         std::holds_alternative<Map>(step.instruction);
}

// A write over all of a slot starts a new one. Most slots are then written once.
void rename_overwritten(Draft& draft) {
  Renaming renaming(draft);
  std::vector<bool> written(draft.slots.size());
  for (Step& step : draft.steps) {
    for (Array& input : step.inputs) renaming.apply(input);
    for (Array& output : step.outputs) {
      const uint32_t first_name = slot_of(output).index;
      renaming.apply(output);
      Slot& old = slot_of(output);
      if (written[first_name] && !old.is_outside() && is_elementwise(step) && fills_slot(output)) {
        Slot& fresh = draft.add_slot(old, std::exchange(old.role, Role::local));
        renaming.set(first_name, fresh);
        output.put_on(fresh);
      }
      written[first_name] = true;
    }
  }
}

void drop_unneeded(Draft& draft) {
  std::vector<bool> needed(draft.slots.size());
  for (const Ref<Slot>& slot : draft.slots) needed[slot->index] = slot->role != Role::local;
  std::vector<bool> runs(draft.steps.size());
  for (size_t i = draft.steps.size(); i-- > 0;) {
    const Step& step = draft.steps[i];
    runs[i] = may_fail(step.instruction) || std::ranges::any_of(step.outputs, [&](const Array& x) {
                return needed[slot_of(x).index];
              });
    if (runs[i]) for_each_operand(step, [&](const Array& x) { needed[slot_of(x).index] = true; });
  }
  draft.keep_steps([&](const Step& /*step*/, size_t i) { return runs[i]; });
}

void drop_repeated(Draft& draft) {
  const std::vector<Usage> usage = draft.usage();
  Renaming renaming(draft);
  std::vector<int64_t> versions(draft.slots.size());
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<Words, Slot*, WordsHash> known(draft.steps.size(), &memory);
  draft.keep_steps([&](Step& step, size_t /*place*/) {
    renaming.apply(step);
    // It ends a segment of recompute(), whose repetition is the point.
    if (std::holds_alternative<kernels::Checksum>(step.instruction) && !known.empty())
      known.erase(known.begin(), known.end());
    Slot* made = step.outputs.size() == 1 ? &slot_of(step.outputs[0]) : nullptr;
    if (made && !made->is_outside() && usage[made->index].writes == 1 && !step.exact &&
        !is_live(step.instruction)) {
      Words words;
      put_instruction(words, step.instruction);
      for (const Array& input : step.inputs)
        words.append(std::array<int64_t, 2>{slot_of(input).index, versions[slot_of(input).index]});
      for_each_operand(step, [&](const Array& x) {
        words.append(
            std::array<int64_t, 2>{x.offset(), x.rank() * 8 + static_cast<int>(x.dtype())});
        words.append(x.shape());
        words.append(x.strides());
      });
      words.push_back(static_cast<int64_t>(made->bytes()) * 256 +
                      static_cast<int>(made->device.id()));
      const auto [entry, is_new] = known.try_emplace(std::move(words), made);
      if (!is_new && (made->role == Role::local || entry->second->role == Role::local)) {
        renaming.merge(*made, *entry->second);
        return false;
      }
    }
    for (const Array& output : step.outputs) ++versions[slot_of(output).index];
    return true;
  });
}

// A copy of a slot that is not used again takes that slot over.
void drop_copies(Draft& draft) {
  std::vector<Usage> usage = draft.usage();
  Renaming renaming(draft);
  draft.keep_steps([&](Step& step, size_t place) {
    renaming.apply(step);
    if (!std::holds_alternative<Copy>(step.instruction)) return true;
    const Array& source = step.inputs[0];
    const Array& target = step.outputs[0];
    Slot& from = slot_of(source);
    Slot& to = slot_of(target);
    if (from.role != Role::local || to.is_outside() || &from == &to ||
        usage[from.index].last_use != place || usage[to.index].first_write != place ||
        from.device != to.device || !lie_alike(source, target) || !fills_slot(source) ||
        !fills_slot(target))
      return true;
    usage[from.index].last_use = usage[to.index].last_use;
    renaming.merge(to, from);
    return false;
  });
}

}  // namespace

std::vector<Usage> Draft::usage() const {
  std::vector<Usage> all(slots.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Array& input : steps[i].inputs) ++all[slot_of(input).index].reads;
    for (const Array& output : steps[i].outputs) {
      Usage& usage = all[slot_of(output).index];
      if (usage.writes++ == 0) usage.first_write = i;
      usage.last_write = i;
    }
    for_each_operand(steps[i], [&](const Array& x) { all[slot_of(x).index].last_use = i; });
  }
  return all;
}

void simplify(Draft& draft) {
  rename_overwritten(draft);
  drop_unneeded(draft);
  drop_repeated(draft);
  drop_copies(draft);
}

void put_writes_last(Draft& draft) {
  // What the later steps that stay in their places do.
  std::vector<bool> is_used(draft.slots.size());
  std::vector<bool> is_written(draft.slots.size());
  std::vector<bool> moves(draft.steps.size());
  for (size_t i = draft.steps.size(); i-- > 0;) {
    const Step& step = draft.steps[i];
    const auto is_final = [&](const Array& x) {
      return slot_of(x).is_outside() && !is_used[slot_of(x).index];
    };
    const auto stays = [&](const Array& x) { return !is_written[slot_of(x).index]; };
    const bool takes_no_memory = is_elementwise(step) || steps_weights(step.instruction) ||
                                 std::holds_alternative<kernels::Scatter>(step.instruction);
    moves[i] = takes_no_memory && std::ranges::all_of(step.outputs, is_final) &&
               std::ranges::all_of(step.inputs, stays);
    if (moves[i]) continue;
    for_each_operand(step, [&](const Array& x) { is_used[slot_of(x).index] = true; });
    for (const Array& output : step.outputs) is_written[slot_of(output).index] = true;
  }
  std::vector<Step> last;
  draft.keep_steps([&](Step& step, size_t place) {
    if (moves[place]) last.push_back(std::move(step));
    return !moves[place];
  });
  draft.last_writes = last.size();
  std::ranges::move(last, std::back_inserter(draft.steps));
}

}  // namespace spool::detail::graph
