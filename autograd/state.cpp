#include <spool/autograd/guards.h>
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

}  // namespace spool
