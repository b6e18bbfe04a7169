#include <spool/autograd/guards.h>
#include <spool/autograd/observer.h>
#include <spool/autograd/operator.h>
#include <spool/autograd/state.h>

namespace spool {
namespace {

constinit thread_local int replay_depth = 0;

}  // namespace

detail::Replaying::Replaying() { ++replay_depth; }
detail::Replaying::~Replaying() { --replay_depth; }
bool detail::Replaying::active() { return replay_depth > 0; }

constinit thread_local detail::TapeState detail::thread_tape_state;

bool is_grad_enabled() { return detail::tape_state().recording; }

GradMode::GradMode(bool enabled)
    : previous_(std::exchange(detail::tape_state().recording, enabled)) {}

GradMode::~GradMode() { detail::tape_state().recording = previous_; }

detail::Observer::Observer(bool reads_values)
    : outer_(std::exchange(tape_state().observer, this)), reads_values_(reads_values) {}

detail::Observer::~Observer() { leave(); }

void detail::Observer::leave() {
  // Observers that live on the heap need not end in the reverse order of their making.
  Observer** link = &tape_state().observer;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

void detail::Activity::begin(std::string_view name, Phase phase) {
  tape_state().observer->notify([&](Observer& each) { each.begin(name, phase); });
  begun_ = true;
}

void detail::Activity::begin(Node& node, Phase phase) { begin(node.op().name(), phase); }

void detail::Activity::end() {
  if (Observer* observer = tape_state().observer)
    observer->notify([](Observer& each) { each.end(); });
}

}  // namespace spool
