// When a compiled function is recorded, and when it is replayed.
#include <spool/autograd/observer.h>
#include <spool/core/system/processor.h>
#include <spool/transforms/compile.h>
#include <spool/transforms/detail/recorded_call.h>

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <mutex>

namespace spool::detail {
namespace {

constexpr size_t most_variants = 32;

// From one recording to the next. They are primes, so as not to keep step with a short period.
constexpr std::array<int64_t, 7> gaps = {5, 11, 23, 47, 97, 193, 251};

// All that the ops can see of the arguments and the thread, short of elements.
struct Signature {
  explicit Signature(const Inputs& arguments) {
    words.append(std::array<int64_t, 4>{tape_state().recording, Replaying::active(),
                                        static_cast<int64_t>(default_device().id()),
                                        instruction_set_number()});
    for (const Tensor& argument : arguments) {
      words.push_back(argument.defined() ? argument.rank() : -1);
      if (argument.defined()) describe(argument, arguments);
    }
  }

  void describe(const Tensor& argument, const Inputs& arguments) {
    const Array& array = argument.array();
    const Tensor* same =
        std::ranges::find_if(arguments, [&](const Tensor& x) { return x.is_same(argument); });
    const Tensor* sharing = std::ranges::find_if(arguments, [&](const Tensor& x) {
      return x.defined() && &x.array().storage() == &array.storage();
    });
    words.append(std::array<int64_t, 7>{
        static_cast<int64_t>(array.dtype()), static_cast<int64_t>(array.device().id()),
        array.storage().borrowed(), tape_status_of(argument.impl()), same - arguments.begin(),
        sharing - arguments.begin(), array.offset() - sharing->array().offset()});
    words.append(array.shape());
    words.append(array.strides());
    lods.push_back(argument.lod());
  }

  bool operator==(const Signature&) const = default;

  SmallVector<int64_t, 48> words;
  SmallVector<Lod, 4> lods;
};

// The function as it is for one kind of call.
struct Variant {
  // An argument may be a tensor that f also captures, and a recording cannot tell which of the two
  // f used. So each counts as captured until two recordings have agreed on different ones.
  bool knows(const Inputs& arguments) const {
    if (std::ranges::none_of(fixed_identities, [](const auto& fixed) { return fixed.has_value(); }))
      return true;
    return std::ranges::equal(
        fixed_identities, call->identify(arguments),
        [](const auto& fixed, uint64_t identity) { return !fixed || *fixed == identity; });
  }

  Signature signature;
  std::unique_ptr<RecordedCall> call = {};
  std::vector<std::optional<uint64_t>> fixed_identities = {};
  size_t agreements = 0;  // in a row
  int64_t replays_left = 0;
  graph::Remark staleness = {};  // once it has gone stale, it is never trusted again
};

}  // namespace

struct Compilation::State {
  TensorList record(Variant& variant, const Inputs& arguments, ListFunction f);
  std::string why_not_replayed() const;

  mutable std::recursive_mutex mutex;
  std::list<Variant> variants;  // the latest first
  int64_t recordings = 0, replays = 0;
  size_t new_in_a_row = 0;
};

Compilation::Compilation() : state_(std::make_shared<State>()) {}
Compilation::~Compilation() = default;

TensorList Compilation::call(const Inputs& arguments, ListFunction f) {
  // Inside another compile() or a vmap(), its ops are that one's.
  if (interceptor()) return f(arguments);
  const std::unique_lock lock(state_->mutex, std::try_to_lock);
  if (!lock) {
    // Another thread is running the programs. A recording of its own gives the same bits.
    TensorList results;
    const RecordedCall once(f, arguments, nullptr, false, results);
    return results;
  }

  std::list<Variant>& variants = state_->variants;
  const Signature signature(arguments);
  const auto found = std::ranges::find_if(variants, [&](const Variant& each) {
    return each.signature == signature && each.call->applies_to(arguments) &&
           each.call->keeps_apart(arguments);
  });
  if (found == variants.end()) {
    Variant fresh{signature};
    TensorList results = state_->record(fresh, arguments, f);
    variants.remove_if([](const Variant& each) { return each.call->is_obsolete(); });
    if (variants.size() == most_variants) variants.pop_back();
    variants.push_front(std::move(fresh));
    ++state_->new_in_a_row;
    return results;
  }

  state_->new_in_a_row = 0;
  variants.splice(variants.begin(), variants, found);
  Variant& variant = *found;
  if (variant.replays_left == 0 || values_are_watched() || !variant.knows(arguments) ||
      variant.call->has_lost_a_tensor())
    return state_->record(variant, arguments, f);
  --variant.replays_left;
  ++state_->replays;
  return variant.call->replay(arguments);
}

TensorList Compilation::State::record(Variant& variant, const Inputs& arguments, ListFunction f) {
  ++recordings;
  const RecordedCall* earlier = variant.call.get();
  const bool is_trusted = variant.agreements > 0 && !variant.staleness &&
                          !earlier->recording().obstacle && variant.knows(arguments);
  TensorList results;
  try {
    variant.call = std::make_unique<RecordedCall>(f, arguments, earlier, is_trusted, results);
  } catch (const graph::StaleError& error) {
    variant.staleness = error.difference;
    variant.replays_left = 0;
    throw;
  }

  const RecordedCall::Identities& identities = variant.call->identities();
  const bool agrees = earlier && !variant.call->recording().difference &&
                      identities.size() == variant.fixed_identities.size();
  if (!agrees) variant.fixed_identities.assign(identities.begin(), identities.end());
  for (size_t i = 0; i < identities.size(); ++i) {
    if (variant.fixed_identities[i] != identities[i]) variant.fixed_identities[i].reset();
  }
  variant.agreements = agrees ? variant.agreements + 1 : 0;
  const bool replays_now = agrees && !variant.staleness && variant.call->can_replay();
  variant.replays_left =
      replays_now ? gaps.at(std::min(variant.agreements, gaps.size()) - 1) - 1 : 0;
  return results;
}

std::string Compilation::State::why_not_replayed() const {
  if (variants.empty()) return "";
  const Variant& latest = variants.front();
  const graph::Recording& recording = latest.call->recording();
  if (recording.obstacle) return recording.obstacle.to_string();
  if (latest.staleness)
    return "it changed after it had been replayed: " + latest.staleness.to_string();
  if (recording.difference) return "its recordings differ: " + recording.difference.to_string();
  if (!latest.call->can_replay()) return "a tool is watching its values";
  return new_in_a_row > 2 ? "its shapes, LoDs or modes are new at each call" : "";
}

CompileStats Compilation::stats() const {
  const std::scoped_lock lock(state_->mutex);
  CompileStats stats{state_->recordings, state_->replays, 0, 0, state_->why_not_replayed()};
  if (state_->variants.empty()) return stats;
  const graph::Recording& recording = state_->variants.front().call->recording();
  stats.instructions = std::ssize(recording.trace.steps);
  for (const auto& program : recording.programs)
    stats.kernels += static_cast<int64_t>(program->kernels());
  return stats;
}

std::string Compilation::summary() const {
  const std::scoped_lock lock(state_->mutex);
  if (state_->variants.empty()) return "not called yet";
  std::string text;
  for (const auto& program : state_->variants.front().call->recording().programs)
    text += (text.empty() ? "" : "(the host takes over)\n") + program->to_string();
  const auto [recordings, replays, instructions, kernels, why_not] = stats();
  text += fmt::format("{} instructions in {} kernels; {} calls recorded and {} replayed",
                      instructions, kernels, recordings, replays);
  return why_not.empty() ? text : text + "\nNot replayed, because " + why_not;
}

}  // namespace spool::detail
