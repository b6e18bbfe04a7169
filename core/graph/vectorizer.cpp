#include <spool/core/graph/attributes.h>
#include <spool/core/graph/vectorizer.h>
#include <spool/core/kernels/launch.h>

#include <algorithm>
#include <cmath>

namespace spool::detail::graph {

Vectorizer::Vectorizer(int64_t size, bool draws_differ, bool (*reads_may_loop)())
    : size_(size), reads_may_loop_(reads_may_loop) {
  if (draws_differ) first_draw_ = current_generator().state();
}

Vectorizer::Active::Active(Vectorizer& vectorizer)
    : lock_(vectorizer.mutex_), interception_((vectorizer.outer_ = interceptor(), &vectorizer)) {}

Array Vectorizer::enter(const Array& batch) {
  const Array sample(batch.shape().without_axis(0), batch.dtype(), batch.device());
  const auto as_list = [](const Array& x) { return x.view({x.numel()}, {1}); };
  const std::scoped_lock lock(mutex_);
  entries_.emplace(&sample.storage(),
                   Entry{as_list(sample), as_list(kernels::contiguous(batch)), true, true});
  return sample;
}

Array Vectorizer::leave(const Array& sample) {
  const std::scoped_lock lock(mutex_);
  if (!differs(sample)) return kernels::pack(lifted(sample));
  Entry& entry = entries_.at(&sample.storage());
  const bool is_shared = std::exchange(entry.has_left, true) || entry.is_input;
  return is_shared ? kernels::clone(lifted(sample)) : lifted(sample);
}

void Vectorizer::set_twin(const Array& sample, const Array& twin) {
  const std::scoped_lock lock(mutex_);
  entries_.at(&sample.storage()).twin = twin;
}

void Vectorizer::show_sample(int64_t index) const {
  for (const auto& [storage, entry] : entries_) {
    const int64_t count = entry.sample.numel();
    if (entry.twin) kernels::copy(entry.sample, entry.twin->slice(0, index * count, count));
  }
}

void Vectorizer::blank_samples() const {
  for (const auto& [storage, entry] : entries_) {
    if (entry.twin && !storage->has_one_owner()) kernels::fill(entry.sample, NAN);
  }
}

bool Vectorizer::differs(const Array& array) const {
  const auto found = entries_.find(&array.storage());
  return found != entries_.end() && found->second.twin;
}

Array Vectorizer::lifted(const Array& array) const {
  const Shape shape = array.shape().with_axis(0, size_);
  if (!differs(array)) return array.broadcast_to(shape);
  const int64_t width = size_of(array.dtype());
  Strides strides = array.strides();
  strides.insert(0, static_cast<int64_t>(array.storage().bytes()) / width);
  return entries_.at(&array.storage())
      .twin->as_list_of(array.dtype())
      .view(shape, std::move(strides), array.offset() / width);
}

Ref<Storage> Vectorizer::make_storage(Device device, size_t bytes, DType dtype, bool is_for_host) {
  // A twin goes when nothing but its entry holds the sample.
  if (held_bytes_ > sweep_at_) {
    std::erase_if(entries_, [](const auto& each) { return each.first->has_one_owner(); });
    held_bytes_ = 0;
    for (const auto& [storage, entry] : entries_)
      held_bytes_ += block_alignment + storage->bytes() * (entry.twin ? size_ : 1);
    sweep_at_ = held_bytes_ + held_bytes_ / 4 + 4096 * entries_.size();
  }
  const Interception outside(outer_);
  const Shape shape = {bytes / size_of(dtype)};
  const Array list = is_for_host ? Array::for_host(shape, dtype) : Array(shape, dtype, device);
  entries_.emplace(&list.storage(), Entry{list, {}, is_for_host});
  held_bytes_ += block_alignment + bytes;
  return Ref<Storage>::share(list.storage());
}

Vectorizer::Entry& Vectorizer::entry_for_writing(const Array& array) {
  const auto found = entries_.find(&array.storage());
  if (found != entries_.end() && !found->second.is_input) return found->second;
  throw Unbatchable(fmt::format("writes into {} of shape {}. Return the new values instead.",
                                found == entries_.end() ? "a tensor from outside" : "its argument",
                                array.shape()),
                    false);
}

// A backward pass may draw the numbers of a forward pass from before the batch once more.
bool Vectorizer::draws_anew(const kernels::Instruction& instruction) const {
  const std::optional<RandomState> state = random_state_of(instruction);
  return state && first_draw_ &&
         (state->seed != first_draw_->seed || state->counter >= first_draw_->counter);
}

void Vectorizer::add_twin(Entry& entry) {
  const Array& sample = entry.sample;
  const Array twin({size_, sample.numel()}, sample.dtype(), sample.device());
  if (entry.is_written) kernels::copy(twin, sample);
  entry.twin = twin.view({twin.numel()}, {1});
  held_bytes_ += twin.storage().bytes();
}

void Vectorizer::launch(const kernels::Instruction& instruction, Operands inputs,
                        Operands outputs) {
  const auto varies = [&](const Array* array) { return differs(*array); };
  const bool is_batched = std::ranges::any_of(inputs, varies) ||
                          std::ranges::any_of(outputs, varies) || draws_anew(instruction);
  {
    const Interception outside(outer_);
    for (const Array* output : outputs) {
      Entry& entry = entry_for_writing(*output);
      if (is_batched && !entry.twin) add_twin(entry);
      entry.is_written = true;
    }
    if (!is_batched) return kernels::launch_any(instruction, inputs, outputs);
    SmallVector<BatchedOperand, 4> all_inputs;
    SmallVector<Array, 3> all_outputs;
    for (const Array* x : inputs) all_inputs.push_back({lifted(*x), differs(*x) ? nullptr : x});
    for (const Array* x : outputs) all_outputs.push_back(lifted(*x));
    if (size_ == 0 || launch_batched(instruction, {all_inputs.data(), all_inputs.size()},
                                     {all_outputs.data(), all_outputs.size()}))
      return;
  }
  instruction.visit([&]<class I>(const I& each) {
    if constexpr (kernels::FastPath<I>) decompose(each, inputs, outputs);
  });
}

void Vectorizer::reach(const Array& array, Access access) {
  if (differs(array)) {
    throw Unbatchable(
        fmt::format("reads a tensor of shape {} on the host, but each sample has its own. So it "
                    "cannot use item(), print, or make a shape depend on values, as x[mask] does. "
                    "To write through a mask, use where.",
                    array.shape()),
        access != Access::read || reads_may_loop_());
  }
  if (const auto found = entries_.find(&array.storage()); found != entries_.end())
    found->second.is_written = true;
  if (outer_) outer_->reach(array, access);
}

void Vectorizer::reach_all() { throw Unbatchable("shares work out to other threads", true); }

}  // namespace spool::detail::graph
