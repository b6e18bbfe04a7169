#include <spool/core/graph/attributes.h>
#include <spool/core/graph/draft.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

namespace spool::detail::graph {
namespace {

using kernels::Copy;
using kernels::Formula;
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

struct WordsHash {
  size_t operator()(const Words& words) const {
    uint64_t hash = 0;
    for (const int64_t word : words) hash = (hash ^ static_cast<uint64_t>(word)) * 0x100000001B3;
    return hash ^ hash >> 32;
  }
};

void drop_repeated(Draft& draft) {
  const std::vector<Usage> usage = draft.usage();
  Renaming renaming(draft);
  std::vector<int64_t> versions(draft.regions());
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
      Words words = words_of(step.instruction);
      for (const Array& input : step.inputs)
        words.append(
            std::array<int64_t, 2>{slot_of(input).index, versions[draft.region_of(input)]});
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
    for (const Array& output : step.outputs) ++versions[draft.region_of(output)];
    return true;
  });
}

// The gradient of a slice is zeros with a window of values, and many of those are added up. Adding
// to the window alone keeps a loop over n slices from costing n times the whole.
void add_in_windows(Draft& draft) {
  const std::vector<Usage> usage = draft.usage();
  const auto window_in = [&](const Array& term, const Array& sum, size_t place) -> Step* {
    const Usage& use = usage[slot_of(term).index];
    if (slot_of(term).role != Role::local || use.writes != 2 || use.reads != 1 ||
        use.last_write > place || !fills_slot(term) || !lie_alike(term, sum))
      return nullptr;
    const Step& blank = draft.steps[use.first_write];
    Step& window = draft.steps[use.last_write];
    const auto copies = [](const Step& x) { return std::holds_alternative<Copy>(x.instruction); };
    if (!copies(blank) || !copies(window) || !slot_of(blank.inputs[0]).is_zero ||
        !fills_slot(blank.outputs[0]))
      return nullptr;
    const Array& values = window.inputs[0];
    const Usage& source = usage[slot_of(values).index];
    const bool stays = !draft.borrows && (source.writes == 0 || source.last_write < use.last_write);
    return stays && values.dtype() == term.dtype() && values.device() == term.device() ? &window
                                                                                       : nullptr;
  };

  std::vector<std::pair<size_t, std::array<Step, 2>>> added;
  for (size_t i = 0; i < draft.steps.size(); ++i) {
    Step& step = draft.steps[i];
    const auto* map = std::get_if<Map>(&step.instruction);
    if (!map || map->formula != Formula::add || step.exact) continue;
    const Array sum = step.outputs[0];
    const Step* window = window_in(step.inputs[1], sum, i);
    if (!window || slot_of(sum).is_outside() || usage[slot_of(sum).index].writes != 1) continue;
    const Array part = window->outputs[0].on(slot_of(sum));
    const Slot model(0, Role::local, part.numel() * size_of(part.dtype()), part.device(),
                     part.dtype());
    const Array both = Array::on_storage(draft.add_slot(model, Role::local), part.shape(),
                                         part.dtype(), part.device());
    added.push_back(
        {i, {Step{*map, {part, window->inputs[0]}, {both}}, Step{Copy(), {both}, {part}}}});
    step.instruction = Copy();
    step.inputs.pop_back();
  }
  if (added.empty()) return;

  std::vector<Step> steps;
  steps.reserve(draft.steps.size() + 2 * added.size());
  auto next = added.begin();
  for (size_t i = 0; i < draft.steps.size(); ++i) {
    steps.push_back(std::move(draft.steps[i]));
    if (next != added.end() && next->first == i)
      std::ranges::move(next++->second, std::back_inserter(steps));
  }
  draft.steps = std::move(steps);
  drop_unneeded(draft);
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
  add_in_windows(draft);
  drop_repeated(draft);
  drop_copies(draft);
}

void check_before_writing(Draft& draft) {
  size_t end = draft.steps.size();
  while (end > 0 && !may_fail(draft.steps[end - 1].instruction)) --end;
  // What the steps that were put off read and write. Any step that meets them has to wait too.
  std::vector<bool> read(draft.regions());
  std::vector<bool> written(draft.regions());
  const auto runs_now = [&](const Step& step) {
    bool waits = false;
    for_each_operand(step, [&](const Array& x) { waits |= written[draft.region_of(x)]; });
    for (const Array& x : step.outputs)
      waits |= slot_of(x).is_outside() || read[draft.region_of(x)];
    if (!waits) return true;
    for (const Array& input : step.inputs) read[draft.region_of(input)] = true;
    for (const Array& output : step.outputs) written[draft.region_of(output)] = true;
    return false;
  };
  std::vector<Step> later;
  size_t count = 0;
  for (size_t i = 0; i < end; ++i) {
    if (!runs_now(draft.steps[i])) {
      later.push_back(std::move(draft.steps[i]));
    } else if (count++ != i) {
      draft.steps[count - 1] = std::move(draft.steps[i]);
    }
  }
  std::ranges::move(later, draft.steps.begin() + static_cast<ptrdiff_t>(count));
}

}  // namespace spool::detail::graph
