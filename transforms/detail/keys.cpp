// Numbers what a compiled function uses, and describes what it does in those numbers.
#include <spool/core/graph/attributes.h>
#include <spool/core/system/processor.h>
#include <spool/transforms/detail/tracer.h>

namespace spool::detail {
namespace {

[[gnu::noinline]] Words words_of(const Lod& lod) {
  Words words;
  put_words(words, lod);
  return words;
}

}  // namespace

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

// Takes the words of a key. For as long as they are the expected ones, it only compares them.
class Tracer::Key {
 public:
  Key(Tracer& tracer, Entry::Kind kind, int64_t word) : words_(tracer.key_) {
    if (const Entry* likely = tracer.is_following_ ? tracer.at_->likely : nullptr) {
      next_ = first_ = likely->key.begin();
      end_ = likely->key.end();
    } else {
      words_.clear();
    }
    push_back(word << 3 | static_cast<int64_t>(kind));
  }

  void push_back(int64_t word) {
    if (next_ != end_ && *next_ == word) [[likely]] {
      ++next_;
      return;
    }
    write(words_, std::exchange(first_, nullptr), std::exchange(next_, end_), word);
  }

  /// Returns whether it is the expected key.
  bool finish() {
    if (first_ && next_ != end_) write(words_, std::exchange(first_, nullptr), next_, {});
    return first_ != nullptr;
  }

 private:
  [[gnu::noinline]] static void write(Words& words, const int64_t* first, const int64_t* end,
                                      std::optional<int64_t> more) {
    if (first) words.clear(), words.append(std::span(first, end));
    if (more) words.push_back(*more);
  }

  Words& words_;
  const int64_t *first_ = nullptr, *next_ = nullptr, *end_ = nullptr;
};

inline void Tracer::describe(Key& key, const Array& array) {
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
  key.push_back(int64_t{id} << 32 | sharing << 30 | rank << 22 |
                static_cast<int>(array.dtype()) << 16 | static_cast<int64_t>(array.device().id()));
  if (id != next) key.push_back(array.offset() - storages_[id].shift);
  const int64_t *sizes = array.shape().begin(), *strides = array.strides().begin();
  for (int axis = 0; axis < rank; ++axis) key.push_back(sizes[axis]), key.push_back(strides[axis]);
}

inline uint32_t Tracer::describe(Key& key, const Tensor& tensor) {
  if (!tensor.defined()) return no_id;
  TensorImpl& impl = tensor.on_tape();
  if (!is_tracing()) return no_id;
  uint32_t& known = has_traced(impl) ? impl.traced_as : value_ids_.find_or_add(&impl, no_id);
  const bool is_new = known == no_id || values_[known].impl != &impl;
  const uint32_t id = is_new ? known = static_cast<uint32_t>(values_.size()) : known;
  if (is_new) {
    values_.emplace_back(tensor, &impl, nullptr, false, static_cast<bool>(impl.edge.node));
    describe(key, impl.array);
    if (!impl.lod.empty()) {
      for (const int64_t word : words_of(impl.lod)) key.push_back(word);
    }
    if (impl.base && impl.array.storage().is_late()) leave_trace("makes a view that it cannot see");
    key.push_back(impl.edge.node ? -1 : impl.requires_grad ? -2 : -3);
    if (impl.requires_grad && !impl.edge.node) {
      TensorImpl& leaf = impl.edge.leaf ? *impl.edge.leaf : impl;
      const uint32_t number = leaf_ids_.find_or_add(&leaf, static_cast<uint32_t>(leaves_.size()));
      if (number == leaves_.size()) leaves_.push_back(Ref<TensorImpl>::share(leaf));
      const Notes& notes = *leaf.notes;
      key.push_back(int64_t{number} << 3 | (itself(leaf).requires_grad ? 4 : 0) |
                    (notes.hooks.empty() && !notes.sink ? 2 : 0) | (notes.is_table ? 1 : 0));
    }
  }
  if (values_[id].has_history && tape_state().recording)
    leave_trace(
        "uses a result whose tape is from before the call, from before a read on the host, or from "
        "an Operator of your own");
  return id;
}

[[gnu::flatten]] bool Tracer::describe_call(const Heard& heard, const Inputs& inputs) {
  Key key(*this, Entry::Kind::call,
          std::ssize(inputs) << 2 | (tape_state().recording ? 2 : 0) |
              (tape_state().in_operator ? 1 : 0));
  key.push_back(reinterpret_cast<intptr_t>(heard.kind));
  if (heard.has_attributes) {
    attributes_.clear();
    heard.attributes(attributes_);
    for (const int64_t word : attributes_) key.push_back(word);
  }
  for (const Tensor& input : inputs) key.push_back(describe(key, input));
  return key.finish();
}

[[gnu::flatten]] bool Tracer::describe_launch(const Instruction& instruction, Operands inputs,
                                              Operands outputs) {
  attributes_.clear();
  graph::put_instruction(attributes_, instruction);
  Key key(*this, Entry::Kind::launch, std::ssize(inputs));
  for (const int64_t word : attributes_) key.push_back(word);
  for (const Operands& operands : {inputs, outputs}) {
    for (const Array* operand : operands) describe(key, *operand);
  }
  return key.finish();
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
