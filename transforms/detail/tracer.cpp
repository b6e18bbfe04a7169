// The runs of a compiled call, and where its launches go.
#include <spool/autograd/observer.h>
#include <spool/core/graph/attributes.h>
#include <spool/core/kernels/launch.h>
#include <spool/core/kernels/widening.h>
#include <spool/transforms/detail/tracer.h>

namespace spool::detail {
namespace {

constexpr int64_t large_elements = kernels::Interceptor::large_elements;
constexpr size_t most_recordings_shown = 16;

bool is_large(const Array* x) { return x->numel() >= large_elements || !x->device().is_cpu(); }

void show_to_tools(std::string_view name, FunctionRef<void()> run) {
  const Activity activity(name, Phase::forward);
  run();
}

// The owner of borrowed memory may refill or free it before the program runs. So a small array is
// copied now, and a large one ends the run.
bool needs_copy(const Array& x) {
  return x.storage().may_change_unseen() && x.numel() < large_elements;
}

Array copied_now(const Array& x) {
  const Interception none(nullptr);
  Array copy = kernels::clone_with_gaps(x);
  copy.storage().note(Storage::filled);
  return copy;
}

bool cannot_wait(kernels::Operands inputs, kernels::Operands outputs) {
  return std::ranges::any_of(inputs, [](auto* x) { return x->storage().may_change_unseen(); }) ||
         std::ranges::any_of(outputs, [](auto* x) { return x->storage().is_exposed(); });
}

}  // namespace

bool Tracer::call(FunctionRef<void()> f) {
  const Listening listening(*this);
  struct Scope : detail::Pinned {
    uint32_t era = std::exchange(storage_era, new_storage_era());
    ~Scope() { storage_era = era; }
  } const scope;
  backup_.begin(storage_era);
  recordings_.clear();
  recordings_.reserve(most_recordings_shown);
  has_followed_ = has_learnt_ = true;
  Generator& generator = current_generator();
  const RandomState random = generator.state();
  try {
    begin_run();
    f();
    end_run(true);
  } catch (...) {
    roll_back();
    generator.set_state(random);
    throw;
  }
  backup_.clear();
  keep_changes();
  trace_.after_call(has_followed_);
  return has_followed_;
}

// What f has made and kept needs its values, so the rest runs first.
void Tracer::roll_back() noexcept {
  try_to([&] { leave_trace("throws"), end_run(false); });
  clear_run();
  const Interception none(nullptr);
  try_to([&] { backup_.restore(); });
  backup_.clear();
  undo_changes();
}

std::string Tracer::obstacle() const {
  if (has_learnt_) return "";
  if (action_.empty()) return "its shapes, LoDs, settings or branches are new at each call";
  return "it " + action_ + at_site(find_call_site(action_stack_));
}

void Tracer::begin_run() {
  is_following_ = for_reuse_ && depth == 0;
  lets_small_pass = !is_following_;
  has_followed_ &= is_following_;
  at_ = &trace_.root();
}

[[gnu::flatten]] void Tracer::clear_run() {
  is_following_ = is_learning_ = has_stubs = has_launched = false;
  lets_small_pass = true;
  first_ = nullptr;
  values_.clear();
  leaves_.clear();
  storages_.clear();
  storage_ids_.clear();
  value_ids_.clear();
  leaf_ids_.clear();
  recorder_.reset();
  learnt_.clear();
  if (!launches_.empty()) launches_.clear();
}

void Tracer::end_run(bool is_last) {
  if (is_following_ && at_ == &trace_.root()) return clear_run(), begin_run();
  if (is_learning_ && depth > 0) leave_trace("needs values on the host inside an op");
  if (is_tracing()) describe_end(is_last);
  const Entry* entry = is_following_ ? step() : nullptr;
  const bool has_run = entry || recorder_;
  if (entry) {
    follow_to_end(*entry->end, is_last);
  } else if (recorder_) {
    std::unique_ptr<Entry::End> end = is_learning_ ? prepare_end() : nullptr;
    values_.clear();
    leaves_.clear();
    storages_.clear();
    auto recording = std::make_shared<graph::Recording>(recorder_->finish(end != nullptr, is_last));
    if (end) end->recording = recording, learn_end(std::move(end));
    run_recording(recording, is_last);
  }
  if (!has_run) clear_run();
  if (!is_last) begin_run();
}

void Tracer::run_recording(const std::shared_ptr<graph::Recording>& recording, bool is_last) {
  clear_run();
  if (recordings_.size() < most_recordings_shown) recordings_.push_back(recording);
  recording->run(backup_, is_last, tape_state().observers ? show_to_tools : nullptr);
}

[[gnu::noinline]] void Tracer::leave_trace(std::string_view action) {
  if (!is_tracing()) return;
  has_learnt_ = false;
  if (is_learning_ || action_ != action) action_ = action, action_stack_ = call_stack();
  is_learning_ = false;
  if (is_following_) stop_following(false);
}

TensorList Tracer::hear(const Heard& heard, const Inputs& inputs) {
  const auto is_unsteady = [](const Tensor& x) {
    return x.defined() && x.array().storage().may_change_unseen();
  };
  if (!heard.reads_elements || std::ranges::none_of(inputs, is_unsteady))
    return hear_steady(heard, inputs);
  Inputs steady = inputs;
  for (Tensor& x : steady) {
    if (x.defined() && needs_copy(x.array()))
      x = attach(copied_now(x.array()), x.lod(), edge_to(x));
  }
  const bool ends_run = ends_after_call_ = std::ranges::any_of(steady, is_unsteady);
  TensorList results = hear_steady(heard, steady);
  ends_after_call_ = false;
  if (ends_run) end_run(false);
  return results;
}

TensorList Tracer::hear_steady(const Heard& heard, const Inputs& inputs) {
  const size_t first_newcomer = values_.size();
  if (is_tracing() && values_are_watched()) leave_trace("is watched by a tool");
  const bool is_likeliest = is_tracing() && describe_call(heard, inputs);
  if (Entry* entry = is_following_ ? step(is_likeliest) : nullptr) return hand_out(*entry, inputs);
  if (is_learning_) return learn_call(heard, inputs, first_newcomer);
  const Inside inside(depth);
  return heard.run(inputs);
}

Ref<Storage> Tracer::make_storage(Device device, size_t bytes, DType dtype, bool is_for_host) {
  if (is_for_host) {
    Ref<Storage> storage = Storage::make(bytes);
    storage->note(Storage::filled);
    if (recorder_ && depth + in_recorder_ > 0 && aside == 0)
      recorder_->add_constant(*storage, dtype);
    return storage;
  }
  if (aside > 0) return Storage::make_on(device, bytes, dtype);
  if (in_recorder_ > 0) {
    Ref<Storage> storage = Storage::make_late(device, bytes, dtype);
    recorder_->add_made(*storage, device, dtype);
    return storage;
  }

  const bool is_entry = is_tracing() && depth == 0;
  if (is_entry) {
    begin_key(Entry::Kind::storage,
              static_cast<int64_t>(dtype) << 16 | static_cast<int64_t>(device.id()));
    key_.push_back(static_cast<int64_t>(bytes));
    if (is_following_) step();
    if (is_learning_)
      add_entry(Entry::Kind::storage).written = {static_cast<uint32_t>(storages_.size())};
  }
  Ref<Storage> storage;
  if (repeated_) {
    const auto& results = repeated_->results;
    const auto born = std::ranges::find(results, repeated_births_++, &Entry::Result::birth);
    Storage* known = born == results.end() ? nullptr : storages_[born->place->storage].storage;
    if (known) storage = Ref<Storage>::share(*known);
  }
  if (!storage) storage = Storage::make_late(device, bytes, dtype);
  if (is_learning_ && depth > 0) births_.push_back(storage.get());
  if (is_entry && is_tracing()) add_made(*storage, device, dtype).owner = storage;
  if (!is_following_) take_in(*storage, device, dtype);
  return storage;
}

// A late storage, on the ordinary way.
void Tracer::take_in(Storage& storage, Device device, DType dtype) {
  if (!device.is_cpu() || storage.bytes() >= size_t{large_elements} * size_of(dtype))
    begin_large_steps();
  recorder_ ? recorder_->add_made(storage, device, dtype)
            : graph::give_memory(storage, dtype, device);
}

void Tracer::begin_large_steps() {
  if (!recorder_) recorder_.emplace();
  recorder_->end_exact_steps();
  lets_small_pass = false;
}

void Tracer::launch(const Instruction& instruction, Operands inputs, Operands outputs) {
  if (aside > 0) {
    for (const Array* input : inputs) reach(*input, Access::read);
    const Interception none(nullptr);
    return kernels::launch_any(instruction, inputs, outputs);
  }
  const auto is_empty = [](const Array* array) { return array->numel() == 0; };
  if (std::ranges::all_of(outputs.empty() ? inputs : outputs, is_empty)) return;
  has_launched = true;
  // f may catch its error, as to try again with another matrix.
  if (graph::may_fail(instruction) && !std::holds_alternative<kernels::Check>(instruction) &&
      in_recorder_ == 0) {
    leave_trace("factorises a matrix, which may fail");
    launch_steady(instruction, inputs, outputs);
    return end_run(false);
  }
  if (!cannot_wait(inputs, outputs)) return launch_steady(instruction, inputs, outputs);

  const kernels::StandIns steady(inputs, [&](const Array& x) {
    return depth + in_recorder_ == 0 && needs_copy(x) ? copied_now(x) : x;
  });
  launch_steady(instruction, steady, outputs);
  const bool waits = in_recorder_ > 0 || (depth > 0 && ends_after_call_);
  if (!waits && (is_following_ || recorder_) && !repeated_ && cannot_wait(steady, outputs))
    end_run(false);
}

void Tracer::launch_steady(const Instruction& instruction, Operands inputs, Operands outputs) {
  if (depth + in_recorder_ > 0) return pass_on(instruction, inputs, outputs);
  // Where an optimizer's step is decomposed, its rate becomes numbers, which are parameters.
  if (!outputs.empty() && !outputs[0]->device().is_cpu() && graph::is_live(instruction) &&
      graph::Recorder().takes_apart(instruction, inputs, outputs, true))
    return;

  const bool is_likeliest = is_tracing() && describe_launch(instruction, inputs, outputs);
  Entry* entry = is_following_ ? step(is_likeliest) : nullptr;
  if (!entry) {
    if (is_learning_) learn_launch(instruction, inputs, outputs);
    return pass_on(instruction, inputs, outputs);
  }
  Entry::Launch& own = *entry->launch;
  if (own.is_live) {
    own.step.instruction = instruction;
    if (std::exchange(own.step.lists, nullptr)) graph::own_lists(own.step, nullptr);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    own.versions[i] = outputs[i]->storage().version();
    storages_[own.operands[own.inputs + i].storage].is_written = true;
  }
}

void Tracer::pass_on(const Instruction& instruction, Operands inputs, Operands outputs) {
  if (in_recorder_ == 0 &&
      (std::ranges::any_of(inputs, is_large) || std::ranges::any_of(outputs, is_large)))
    begin_large_steps();
  if (recorder_) {
    const Inside inside(in_recorder_);
    if (!recorder_->takes_apart(instruction, inputs, outputs, exact > 0))
      recorder_->add(instruction, inputs, outputs, exact > 0);
    return;
  }
  const Interception none(nullptr);
  for (const Array* output : outputs) backup_.keep(instruction, inputs.optional(0), *output);
  kernels::launch_any(instruction, inputs, outputs);
}

// Whether a read ends the run does not depend on which of the call's launches have run so far.
void Tracer::reach(const Array& array, Access access) {
  const Storage& storage = array.storage();
  if (!is_following_ && !recorder_) {
    if (has_launched && lets_small_pass && aside == 0) end_run(false);
    return;
  }
  const auto is_written = [&] {
    if (recorder_) return recorder_->writes_to(storage);
    const uint32_t id = find_storage(storage);
    return id != no_id && storages_[id].is_written;
  };
  if (access != Access::read || storage.is_late() ||
      (backup_.is_own(storage) && !storage.was_filled()) || backup_.has(storage) || is_written())
    end_run(false);
}

}  // namespace spool::detail
