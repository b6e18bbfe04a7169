#include <spool/autograd/guards.h>
#include <spool/autograd/observer.h>
#include <spool/autograd/state.h>

namespace spool {
namespace {

constinit thread_local int replay_depth = 0;

}  // namespace

detail::Replaying::Replaying() { ++replay_depth; }
detail::Replaying::~Replaying() { --replay_depth; }
bool detail::Replaying::active() { return replay_depth > 0; }

detail::TapeState& detail::tape_state() {
  constinit thread_local TapeState state;
  return state;
}

bool is_grad_enabled() { return detail::tape_state().recording; }

GradMode::GradMode(bool enabled)
    : previous_(std::exchange(detail::tape_state().recording, enabled)) {}

GradMode::~GradMode() { detail::tape_state().recording = previous_; }

detail::Observer::Observer() : outer_(std::exchange(tape_state().observer, this)) {}

detail::Observer::~Observer() {
  // Observers that live on the heap need not end in the reverse order of their making.
  Observer** link = &tape_state().observer;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

}  // namespace spool
