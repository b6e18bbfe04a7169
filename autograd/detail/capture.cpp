#include <spool/autograd/detail/capture.h>
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/schedule.h>
#include <spool/autograd/state.h>

#include <algorithm>

namespace spool::detail {
namespace {

constinit thread_local Capture* own_capture = nullptr;

}  // namespace

Capture* threads_capture() {
  return own_capture && own_capture->aside == 0 ? own_capture : nullptr;
}

int64_t tape_status_of(const TensorImpl& impl) {
  const Notes* notes = impl.edge ? notes_slot(impl.edge).get() : impl.notes.get();
  const bool is_watched = notes && (!notes->hooks.empty() || notes->sink);
  return (impl.requires_grad ? 1 : 0) + (impl.edge ? 2 : 0) + (is_watched ? 4 : 0);
}

OutsideTensor::OutsideTensor(TensorImpl& impl)
    : tensor(Ref<TensorImpl>::share(impl)),
      storage(Ref<Storage>::share(impl.array.storage())),
      tape_status(tape_status_of(impl)) {}

bool OutsideTensor::holds() const { return !has_moved() && tape_status_of(*tensor) == tape_status; }

GradUse::State GradUse::state_of(const Tensor& grad) {
  if (!grad.defined()) return State::none;
  return !grad.requires_grad() && grad.is_contiguous() ? State::plain : State::other;
}

Capture::Capture(const graph::Recording* earlier, bool strict, graph::Watcher watcher,
                 const Inputs& arguments)
    : Recorder(earlier, strict, watcher),
      random_before(current_generator().state()),
      generator_(current_generator()) {
  for (const Tensor& argument : arguments) {
    if (argument.defined()) seen_.insert(&argument.impl());
  }
  own_capture = this;
}

Capture::~Capture() { own_capture = nullptr; }

// A repeated computation draws the same numbers again, which a replay does too.
void Capture::note_unrepeatable(std::string_view action) {
  if (!Replaying::active()) Recorder::note_unrepeatable(action);
}

void Capture::note_use(TensorImpl& impl) {
  const bool is_new_result = impl.edge.node && impl.edge.node->sequence > start_;
  if (is_new_result || has_made(impl.array) || !seen_.insert(&impl).second) return;
  outside_tensors.emplace_back(impl);
}

void Capture::note_grad(TensorImpl& impl, bool reads) {
  note_use(impl);
  if (impl.edge) {
    if (impl.edge.node && impl.edge.node->sequence < start_)
      note_obstacle("uses the grad() of a result from before the call");
    return;
  }
  if (!seen_grads_.insert(&impl).second) return;
  GradUse& use = grad_uses.emplace_back(GradUse{Ref<TensorImpl>::share(impl), reads});
  if (!reads || !impl.notes) return;
  {
    const Aside once;
    const std::scoped_lock lock(impl.notes->grad_mutex);
    use.before = impl.notes->dense_grad();
  }
  if (GradUse::state_of(use.before) == GradUse::State::plain) use.slot = give(use.before.array());
  if (use.before.defined() && !use.slot)
    note_obstacle("reads a grad() that is on the tape, or shares its memory");
}

void Capture::note_run(const Node& node, bool retains) {
  if (node.sequence < start_)
    note_obstacle("runs a backward pass through ops from before the call");
  if (!retains) spent_.push_back(node.sequence);
}

void Capture::require(const void* subject, std::function<bool()> holds) {
  if (seen_.insert(subject).second) conditions.push_back(std::move(holds));
}

void Capture::add_effect(std::shared_ptr<Effect> effect) {
  effect_starts_.push_back(trace().steps.size());
  effects.push_back(std::move(effect));
}

bool Capture::is_spent(const Tensor& result) const {
  const Edge root = edge_to(result);
  if (!root.node) return false;
  if (std::ranges::find(spent_, root.node->sequence) != spent_.end()) return true;
  if (spent_.empty()) return false;
  const Schedule schedule(root, nullptr);
  return std::ranges::any_of(schedule.order(), [&](uint32_t index) {
    return schedule.vertices()[index].edge->node->readers == Node::freed;
  });
}

void Capture::drop_own_leaves() {
  std::unordered_set<const void*> noted;
  for (const OutsideTensor& outside : outside_tensors) noted.insert(outside.tensor.get());
  std::erase_if(grad_uses, [&](const GradUse& use) {
    return use.leaf->owners() == 1 + noted.count(use.leaf.get());
  });
  const auto is_dropped = [](const OutsideTensor& each) { return each.tensor->has_one_owner(); };
  while (std::erase_if(outside_tensors, is_dropped) > 0) {  // a view holds its base
  }
}

void Capture::roll_back() noexcept {
  const size_t ran = done();
  for (size_t i = effects.size(); i > 0 && effect_starts_[i - 1] >= ran; --i)
    effects[i - 1]->undo();
  if (ran == 0) {
    generator_.set_state(random_before);
    for (const GradUse& use : grad_uses) {
      if (use.leaf->notes) use.leaf->notes->replace_grad(use.before);
    }
  }
  abandon();
}

}  // namespace spool::detail
