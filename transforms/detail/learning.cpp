// How a run that has left its trace adds to it.
#include <spool/autograd/detail/pass.h>
#include <spool/core/graph/attributes.h>
#include <spool/transforms/detail/tracer.h>

#include <map>

namespace spool::detail {

Entry& Tracer::add_entry(Entry::Kind kind) {
  return *learnt_.emplace_back(std::make_unique<Entry>(kind, key_));
}

TensorList Tracer::learn_call(const Heard& heard, const Inputs& inputs, size_t first_newcomer) {
  Entry& entry = add_entry(Entry::Kind::call);
  for (const Tensor& x : inputs) entry.inputs.push_back(x.defined() ? find_value(x.impl()) : no_id);
  entry.mode = {.recording = tape_state().recording, .in_operator = tape_state().in_operator};
  entry.work = heard.keep();
  for (size_t id = first_newcomer; id < values_.size(); ++id) {
    const Tensor& x = values_[id].tensor;
    const Edge edge = edge_to(x);
    entry.newcomers.push_back(
        {placed(x.array()), x.lod(), edge.leaf ? *leaf_ids_.find(edge.leaf.get()) : no_id});
  }

  SmallVector<std::pair<uint64_t, uint32_t>, 4> before;
  for (const Tensor& x : inputs)
    before.push_back(x.defined() ? std::pair(x.array().storage().version(), x.impl().writes)
                                 : std::pair<uint64_t, uint32_t>());
  entry.random = current_generator().state();
  births_.clear();
  TensorList results;
  try {
    const Inside inside(depth);
    results = heard.run(inputs);
  } catch (...) {
    leave_trace("goes on after an op has thrown");
    throw;
  }
  if (!is_learning_) return results;

  entry.blocks = current_generator().state().counter - entry.random.counter;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const Storage& storage = inputs[i].array().storage();
    const uint32_t id = find_storage(storage);
    if (storage.version() != before[i].first && std::ranges::count(entry.written, id) == 0)
      entry.written.push_back(id);
    if (inputs[i].impl().writes != before[i].second) entry.moved = entry.inputs[i];
  }
  for (const Tensor& result : results) {
    if (is_learning_) learn_result(entry, result, inputs);
  }
  const auto is_settled = [&](uint32_t id) { return id != no_id && !values_[id].has_history; };
  if (is_learning_ && !heard.has_attributes && entry.newcomers.empty() && entry.written.empty() &&
      entry.blocks == 0 && results.size() == 1 && entry.results[0].birth != no_id &&
      std::ranges::all_of(entry.inputs, is_settled))
    entry.plain_kind = heard.kind;
  return results;
}

void Tracer::learn_result(Entry& entry, const Tensor& result, const Inputs& inputs) {
  Entry::Result& own = entry.results.emplace_back();
  if (!result.defined()) return;
  TensorImpl& impl = result.impl();
  if (const uint32_t* leaf = leaf_ids_.find(&impl)) {
    own.leaf = *leaf;
    return;
  }
  Storage& storage = impl.array.storage();
  if (find_storage(storage) == no_id) {
    const auto born = std::ranges::find(births_, &storage);
    if (born == births_.end()) return leave_trace("has an op whose result the host has filled");
    own.birth = static_cast<uint32_t>(born - births_.begin());
    own.bytes = storage.bytes();
    own.version = storage.version();
    own.dtype = result.dtype();
    own.device = result.device();
    add_made(storage, result.device(), result.dtype()).owner = Ref<Storage>::share(storage);
  }
  own.is_view = impl.base && &storage == &inputs[0].array().storage();
  if (!own.is_view) impl.base = {};
  own.place = placed(impl.array);
  own.lod = impl.lod;
  if (impl.edge.node) own.op = impl.edge.node->op().name();
  if (find_value(impl) != no_id) return leave_trace("asks twice for one gradient");
  impl.traced_as = static_cast<uint32_t>(values_.size());
  values_.emplace_back(result, &impl);
}

void Tracer::learn_launch(const Instruction& instruction, Operands inputs, Operands outputs) {
  Entry& entry = add_entry(Entry::Kind::launch);
  entry.launch =
      std::make_unique<Entry::Launch>(Entry::Launch{{instruction, {}, {}},
                                                    {},
                                                    inputs.size(),
                                                    SmallVector<uint64_t, 4>(outputs.size()),
                                                    graph::is_live(instruction)});
  graph::own_lists(entry.launch->step, nullptr);
  for (const Operands& operands : {inputs, outputs}) {
    for (const Array* operand : operands) entry.launch->operands.push_back(placed(*operand));
  }
  if (entry.launch->is_live) launches_[recorder_->steps()] = &entry;
}

std::unique_ptr<Entry::End> Tracer::prepare_end() {
  for (const Value& value : values_) {
    if (!value.tensor.defined() || value.has_history) continue;
    if (const Edge& edge = value.tensor.impl().edge; edge.node && !is_spent(edge)) {
      leave_trace(
          "returns or keeps a result that still needs a gradient, or reads a value on the host "
          "before its backward pass. For inference, call it under NoGrad");
      return nullptr;
    }
  }
  if (recorder_->has_met_a_stranger()) {
    leave_trace("has an op that uses a tensor which is none of its inputs");
    return nullptr;
  }
  auto end = std::make_unique<Entry::End>();
  for (const Held& held : storages_)
    end->slots.push_back(recorder_->slot_for(*held.storage).value_or(no_id));
  return end;
}

// A step that draws inside a call lies among the blocks that some call has taken.
void Tracer::learn_end(std::unique_ptr<Entry::End> end) {
  std::map<std::pair<uint64_t, uint64_t>, const Entry*> draws;  // by their seeds and their ends
  bool is_clear = true;
  const auto note_draw = [&](const Entry& entry) {
    if (entry.blocks == 0) return;
    const auto& [seed, start] = entry.random;
    const auto next = draws.upper_bound({seed, start});
    is_clear &= next == draws.end() || next->first.first != seed ||
                next->second->random.counter >= start + entry.blocks;
    draws.emplace(std::pair(seed, start + entry.blocks), &entry);
  };
  for (const Entry* entry = at_; entry; entry = entry->parent) note_draw(*entry);
  for (const auto& entry : learnt_) note_draw(*entry);

  for (graph::Program& program : end->recording->programs) {
    program.for_each_live([&](size_t step, Instruction& instruction) {
      if (const auto launch = launches_.find(step); launch != launches_.end())
        return end->live.push_back({&instruction, launch->second, 0});
      const std::optional<RandomState> state = graph::random_state_of(instruction);
      const auto draw = state ? draws.upper_bound({state->seed, state->counter}) : draws.end();
      is_clear &= draw != draws.end() && draw->first.first == state->seed &&
                  draw->second->random.counter <= state->counter;
      if (is_clear)
        end->live.push_back(
            {&instruction, draw->second, state->counter - draw->second->random.counter});
    });
  }
  if (!is_clear) return leave_trace("draws the same random numbers twice");
  add_entry(Entry::Kind::end).end = std::move(end);
  trace_.add(*at_, std::move(learnt_));
}

}  // namespace spool::detail
