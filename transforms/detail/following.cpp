// A run that follows its trace, and how it leaves it.
#include <spool/autograd/detail/write.h>
#include <spool/core/graph/attributes.h>
#include <spool/transforms/detail/tracer.h>

namespace spool::detail {
namespace {

// A first entry whose runs keep leaving the tree later on is followed only now and then.
bool is_worth_following(uint32_t misses) {
  return misses <= 8 || misses % (misses < 2048 ? 16 : 128) == 0;
}

// Stands for a node that was never made, and that a backward pass has gone through.
class Stub final : public Operator {
 public:
  explicit Stub(std::string_view op) : op_(op) {}

  std::string_view name() const override { return op_; }
  Tensor forward(Inputs in) override { return in[0]; }
  Gradients backward(const Tensor& grad) override { return {grad}; }

 private:
  std::string op_;
};

Ref<Node> make_stub(std::string_view op) {
  Ref<Node> node(new NodeOf<Stub>(op));
  node->saves = true;
  node->free_saved();
  return node;
}

}  // namespace

// Returns the next entry, which is the likeliest or has key_. With none, the run has stopped
// following.
Entry* Tracer::step(bool is_likeliest) {
  Entry* next = is_likeliest ? at_->likely : trace_.find(*at_, key_);
  if (!next) {
    const bool learns = trace_.should_learn(*at_, key_);
    if (learns || at_ != &trace_.root()) action_.clear();
    stop_following(learns);
    return nullptr;
  }
  if (!first_ && !is_worth_following(next->misses)) {
    ++next->misses;
    stop_following(false);
    return nullptr;
  }
  if (!first_) first_ = next;
  return at_ = next;
}

[[gnu::noinline]] Tensor Tracer::make_placeholder(Entry::Result& result,
                                                  const Tensor* first_input) {
  const Array& form = result.place->array;
  const bool is_new = result.birth != no_id;
  // Where the last one has not come back, f keeps it, and so it will need memory.
  const bool will_be_kept = std::exchange(result.was_made, true) && form.device().is_cpu() &&
                            result.bytes <= Storage::most_bytes_ahead;
  Tensor tensor(!is_new ? on_storage(*result.place)
                        : form.on(*(will_be_kept ? Storage::make_ahead(result.bytes)
                                                 : Storage::make_late(form.device(), result.bytes,
                                                                      form.dtype()))),
                result.lod);
  if (is_new) tensor.array().storage().set_version(result.version);
  if (result.is_view) make_view_of(*first_input, tensor);
  if (!result.op.empty()) {
    if (!stub_) stub_ = make_stub("");
    tensor.impl().edge.node = stub_;
    tensor.impl().requires_grad = tensor.impl().has_stub = true;
  }
  return tensor;
}

// Takes the only handle of a placeholder, and returns another.
inline Tensor Tracer::hand_out(Entry::Result& result, Tensor&& tensor) {
  TensorImpl& impl = tensor.impl();
  const bool is_new = result.birth != no_id;
  if (impl.has_stub) has_stubs = true;
  if (is_new) {
    impl.array.storage().era = storage_era;
    add_made(impl.array.storage(), result.device, result.dtype);
  }
  impl.traced_as = static_cast<uint32_t>(values_.size());
  values_.emplace_back(std::move(tensor), &impl, &result, is_new);
  impl.retain_alone();
  return Tensor(Ref<TensorImpl>(&impl));
}

[[gnu::flatten]] Tensor Tracer::follow(const void* kind, const TensorImpl* a, const TensorImpl* b) {
  Entry* next = is_following_ ? at_->likely : nullptr;
  const TapeState& state = tape_state();
  if (!next || next->plain_kind != kind || next->mode.recording != state.recording ||
      next->mode.in_operator != state.in_operator || state.observers != 0 ||
      values_[next->inputs[0]].impl != a || (b && values_[next->inputs[1]].impl != b))
    return {};
  Entry::Result& result = next->results[0];
  if (!result.spare.defined()) result.spare = make_placeholder(result, nullptr);
  at_ = next;
  if (const Entry* ahead = next->likely ? next->likely->likely : nullptr) {
    __builtin_prefetch(ahead);
    __builtin_prefetch(reinterpret_cast<const char*>(ahead) + 64);
  }
  return hand_out(result, std::move(result.spare));
}

TensorList Tracer::hand_out(Entry& entry, const Inputs& inputs) {
  for (const uint32_t id : entry.written) {
    const Storage& storage = *storages_[id].storage;
    if (storage.early_savers == 0 && !storage.journal) continue;
    at_ = entry.parent;
    leave_trace("writes to a tensor that an op from before the call has saved");
    const Inside inside(depth);
    return entry.work(inputs);
  }
  for (const uint32_t id : entry.written) {
    storages_[id].storage->begin_write();
    storages_[id].is_written = true;
  }
  if (entry.moved != no_id) {
    if (!stub_) stub_ = make_stub("");
    TensorImpl& base = values_[entry.moved].tensor.impl();
    base.edge = {stub_, {}, 0};
    base.requires_grad = base.has_stub = has_stubs = true;
    ++base.writes;
  }
  if (entry.blocks > 0) entry.random = current_generator().advance(entry.blocks);

  TensorList results;
  for (Entry::Result& result : entry.results) {
    if (!result.place) {
      results.emplace_back(result.leaf != no_id ? Tensor(leaves_[result.leaf]) : Tensor());
      continue;
    }
    if (!result.spare.defined()) result.spare = make_placeholder(result, inputs.data());
    results.emplace_back(hand_out(result, std::move(result.spare)));
  }
  return results;
}

// The tensors that f has kept are ordinary ones from now on, with a tape that is used up.
void Tracer::retire_stubs() {
  for (const Value& value : values_) {
    if (!value.tensor.defined() || !value.tensor.impl().has_stub) continue;
    TensorImpl& impl = value.tensor.impl();
    impl.has_stub = false;
    impl.edge = {
        make_stub(value.result && !value.result->op.empty() ? value.result->op : "Write"), {}, 0};
    Node& node = *impl.edge.node;
    node.outputs.emplace_back(value.tensor);
    for (const Ref<TensorImpl>& leaf : leaves_) node.edges.push_back({{}, leaf});
    node.stamp();
  }
}

void Tracer::follow_to_end(const Entry::End& end, bool is_last) {
  first_->misses = 0;
  if (has_stubs) retire_stubs();
  for (const auto& [instruction, source, offset] : end.live) {
    if (source->launch) {
      *instruction = source->launch->step.instruction;
    } else {
      graph::set_random_state(*instruction, {source->random.seed, source->random.counter + offset});
    }
  }
  for (size_t id = 0; id < storages_.size(); ++id) {
    Held& held = storages_[id];
    if (!held.storage || (held.is_made && held.storage->has_one_owner())) continue;
    const uint32_t slot = end.slots[id];
    if (slot == no_id) {
      graph::give_memory(*held.storage, held.dtype, held.device);
    } else {
      end.recording->homes[slot] = {std::move(held.owner), held.shift};
    }
  }
  run_recording(end.recording, is_last);
}

// The entries run on twins of f's tensors, since those may have changed since. The twins' results
// lie on the placeholders' storages, and their edges take the stubs' place.
void Tracer::stop_following(bool learns) {
  is_following_ = has_followed_ = false;
  has_learnt_ &= learns;
  if (first_) first_->misses = learns ? 0 : first_->misses + 1;
  if (learns) {
    recorder_.emplace();
    for (const Held& held : storages_) {
      if (!held.is_made) recorder_->add_given(*held.storage, held.shift, held.device, held.dtype);
    }
  }
  SmallVector<Entry*, 32> path;
  for (Entry* entry = at_; entry->parent; entry = entry->parent) path.push_back(entry);
  SmallVector<uint64_t, 32> versions;
  for (Held& held : storages_) {
    versions.push_back(held.storage ? held.storage->version() : 0);
    if (held.storage) held.storage->set_version(held.version);
  }

  const auto finish = [&, outer_aside = std::exchange(aside, 0)] {
    aside = outer_aside;
    for (size_t id = 0; id < versions.size(); ++id) {
      if (Storage* storage = storages_[id].storage) storage->set_version(versions[id]);
    }
    repeated_ = nullptr;
    has_stubs = false;
    lets_small_pass = !recorder_;
  };
  Inputs twins(values_.size());
  try {
    const Interception self(this);
    const OwnWritesOnly as_they_were(false);
    const Inside inside(depth);
    uint32_t next_value = 0;
    is_learning_ = learns;
    for (size_t i = path.size(); i-- > 0;) do_again(*path[i], twins, next_value);
  } catch (...) {
    finish();
    retire_stubs();
    const Interception none(nullptr);
    for (const Held& held : storages_) {
      if (held.storage) graph::give_memory(*held.storage, held.dtype, held.device, true);
    }
    clear_run();
    throw;
  }
  finish();
  for (size_t id = 0; id < values_.size(); ++id) {
    if (!values_[id].tensor.defined() || !values_[id].tensor.impl().has_stub) continue;
    TensorImpl& impl = values_[id].tensor.impl();
    impl.edge = twins[id].on_tape().edge;
    impl.has_stub = false;
    if (impl.base) impl.writes_seen = impl.base->writes;
  }
  // They are ordinary tensors now, and not for use as placeholders again.
  for (Value& value : values_) {
    if (!std::exchange(value.may_be_spare, false)) continue;
    Held& held = storages_[value.result->place->storage];
    held.owner = Ref<Storage>::share(*held.storage);
  }
}

void Tracer::do_again(Entry& entry, Inputs& twins, uint32_t& next_value) {
  repeated_ = &entry;
  repeated_births_ = 0;
  if (entry.kind == Entry::Kind::storage) {
    const Held& held = storages_[entry.written[0]];
    return take_in(*held.storage, held.device, held.dtype);
  }
  if (const Entry::Launch* own = entry.launch.get()) {
    SmallVector<Array, 8> arrays;
    for (const Entry::Placed& place : own->operands) arrays.push_back(on_storage(place));
    SmallVector<const Array*, 8> pointers;
    for (const Array& array : arrays) pointers.push_back(&array);
    const Operands all(pointers.data(), pointers.size());
    for (size_t i = own->inputs; i < arrays.size(); ++i)
      arrays[i].storage().set_version(own->versions[i - own->inputs]);
    if (is_learning_ && own->is_live) launches_[recorder_->steps()] = &entry;
    return pass_on(own->step.instruction, all.first(own->inputs), all.subspan(own->inputs));
  }

  for (const auto& [place, lod, leaf] : entry.newcomers) {
    twins[next_value++] =
        attach(on_storage(place), lod, leaf == no_id ? Edge() : Edge{{}, leaves_[leaf]});
  }
  Inputs inputs;
  for (const uint32_t id : entry.inputs) inputs.push_back(id == no_id ? Tensor() : twins[id]);
  const StateScope mode(entry.mode);
  Generator generator(entry.random);
  const UseGenerator same_numbers(generator);
  TensorList results = entry.work(inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!entry.results[i].place) continue;
    // Its placeholder may have been let go.
    Held& held = storages_[entry.results[i].place->storage];
    if (!held.storage) {
      held.owner = Ref<Storage>::share(results[i].array().storage());
      held.storage = held.owner.get();
      held.storage->traced_as = entry.results[i].place->storage;
    }
    twins[next_value++] = std::move(results[i]);
  }
}

}  // namespace spool::detail
