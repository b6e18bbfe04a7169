// Numbers what a compiled function uses, and describes what it does in those numbers.
#include <spool/core/system/processor.h>
#include <spool/transforms/detail/tracer.h>

namespace spool::detail {

uint32_t Tracer::find_storage(const Storage& storage) const {
  if (has_made(storage)) return storage.traced_as;
  const uint32_t* id = storage_ids_.find(&storage);
  return id ? *id : no_id;
}

uint32_t Tracer::find_value(const TensorImpl& impl) const {
  if (has_traced(impl)) return impl.traced_as;
  const uint32_t* id = value_ids_.find(&impl);
  return id && values_[*id].impl == &impl ? *id : no_id;
}

bool Tracer::forget(TensorImpl& impl) {
  const uint32_t id = find_value(impl);
  if (id == no_id) return leaf_ids_.find(&impl) != nullptr;
  Value& value = values_[id];
  if (std::exchange(value.may_be_spare, false))
    storages_[value.result->place->storage].owner = Ref<Storage>::share(impl.array.storage());
  value.impl = nullptr;
  return true;
}

[[gnu::flatten]] void Tracer::describe(const Array& array) {
  Storage& storage = array.storage();
  const auto next = static_cast<uint32_t>(storages_.size());
  const uint32_t id =
      has_made(storage) ? storage.traced_as : storage_ids_.find_or_add(&storage, next);
  int64_t sharing = 0;
  if (id == next) {
    storages_.emplace_back(array);
    if (recorder_ && !recorder_->add_given(storage, array.offset(), array.device(), array.dtype()))
      leave_trace("uses a tensor that an op has left on the side");
    if (!recorder_) storage.require_memory();
    sharing = (storage.is_exposed() ? 1 : 0) + (storage.may_change_unseen() ? 2 : 0);
  }
  const int rank = array.rank();
  int64_t* word = key_.extend(2 + 2 * rank);
  *word++ = int64_t{id} << 32 | sharing << 30 | rank << 22 | static_cast<int>(array.dtype()) << 16 |
            static_cast<int64_t>(array.device().id());
  *word++ = array.offset() - storages_[id].shift;
  for (int axis = 0; axis < rank; ++axis) {
    *word++ = array.size(axis);
    *word++ = array.stride(axis);
  }
}

inline uint32_t Tracer::describe(const Tensor& tensor) {
  if (!tensor.defined()) return no_id;
  TensorImpl& impl = tensor.on_tape();
  if (!is_tracing()) return no_id;
  uint32_t& known = has_traced(impl) ? impl.traced_as : value_ids_.find_or_add(&impl, no_id);
  const bool is_new = known == no_id || values_[known].impl != &impl;
  const uint32_t id = is_new ? known = static_cast<uint32_t>(values_.size()) : known;
  if (is_new) {
    values_.emplace_back(tensor, &impl, nullptr, false, static_cast<bool>(impl.edge.node));
    describe(impl.array);
    if (!impl.lod.empty()) put_words(key_, impl.lod);
    if (impl.base && impl.array.storage().is_late()) leave_trace("makes a view that it cannot see");
    key_.push_back(impl.edge.node ? -1 : impl.requires_grad ? -2 : -3);
    if (impl.requires_grad && !impl.edge.node) {
      TensorImpl& leaf = impl.edge.leaf ? *impl.edge.leaf : impl;
      const uint32_t number = leaf_ids_.find_or_add(&leaf, static_cast<uint32_t>(leaves_.size()));
      if (number == leaves_.size()) leaves_.push_back(Ref<TensorImpl>::share(leaf));
      const Notes& notes = *leaf.notes;
      key_.push_back(int64_t{number} << 3 | (itself(leaf).requires_grad ? 4 : 0) |
                     (notes.hooks.empty() && !notes.sink ? 2 : 0) | (notes.is_table ? 1 : 0));
    }
  }
  if (values_[id].has_history && tape_state().recording)
    leave_trace(
        "uses a result whose tape is from before the call, from before a read on the host, or from "
        "an Operator of your own");
  return id;
}

[[gnu::flatten]] void Tracer::describe_call(const Heard& heard, const Inputs& inputs,
                                            SmallVector<uint32_t, 4>& ids) {
  begin_key(Entry::Kind::call, std::ssize(inputs) << 2 | (tape_state().recording ? 2 : 0) |
                                   (tape_state().in_operator ? 1 : 0));
  key_.push_back(reinterpret_cast<intptr_t>(heard.kind));
  if (heard.has_attributes) heard.attributes(key_);
  for (const Tensor& input : inputs) {
    ids.push_back(describe(input));
    key_.push_back(ids.back());
  }
}

// It lets go of what only the run holds, and names the rest: that has to be computed.
void Tracer::describe_end(bool is_last) {
  begin_key(Entry::Kind::end, is_last ? 1 : 0);
  key_.push_back(instruction_set_number());
  for (size_t id = values_.size(); id-- > 0;) {  // a view comes after its base
    Value& value = values_[id];
    TensorImpl& impl = value.tensor.impl();
    if (std::exchange(value.may_be_spare, false)) {
      Held& held = storages_[impl.array.storage().traced_as];
      if (impl.has_one_owner() && held.storage->has_one_owner() &&
          held.storage->version() == value.result->version && !impl.notes && impl.writes == 0 &&
          !impl.is_state) {
        value.result->spare = std::move(value.tensor);
        held.storage = nullptr;
        value.impl = nullptr;
        continue;
      }
      held.owner = Ref<Storage>::share(*held.storage);
    }
    if (impl.has_one_owner()) {
      value = {};
    } else if (impl.edge.node && !value.has_history) {
      key_.push_back(-1 - static_cast<int64_t>(id));
    }
  }
  for (size_t id = 0; id < storages_.size(); ++id) {
    const Held& held = storages_[id];
    if (held.is_made && held.storage && held.storage->owners() > (recorder_ ? 2U : 1U))
      key_.push_back(static_cast<int64_t>(id));
  }
}

Entry::Placed Tracer::placed(const Array& array) {
  if (!nowhere_) nowhere_ = Storage::make(0);
  const uint32_t id = find_storage(array.storage());
  return {array.on(*nowhere_, -storages_[id].shift), id};
}

Array Tracer::on_storage(const Entry::Placed& place) const {
  const Held& held = storages_[place.storage];
  return place.array.on(*held.storage, held.shift);
}

}  // namespace spool::detail
