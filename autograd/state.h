#pragma once

#include <spool/core/base/pinned.h>
#include <spool/core/small_vector.h>

#include <utility>
#include <vector>

namespace spool {
class Tensor;
}

namespace spool::detail {

class Node;
class Pass;

/// One running call of an Operator's backward. It belongs to the pass and not to the node, so
/// passes may nest, interleave and share nodes.
struct Frame {
  Node* node = nullptr;
  Pass* pass = nullptr;
  SmallVector<Tensor*, 8> totals;  ///< where each input's gradient is summed; null if it needs none
  std::vector<std::vector<int>>* reduced_axes = nullptr;  ///< only where a Step is being built
  bool is_hidden = false;      ///< no tool will see its gradients, so they may be summed in place
  bool unwatched = false;      ///< nor is a graph being created, so any memory may be reused
  bool owns_gradient = false;  ///< the gradient that it is given is a total that nothing else has
  bool took_gradient = false;  ///< and it writes to that
  bool delivered = false;      ///< it has added the first input's gradient where that belongs
  bool last_run = false;       ///< the pass will free the saved values
  bool left_the_tape = false;  ///< it used values whose own derivatives are unknown
};

/// All that a thread knows of autograd. There is no global tape.
struct TapeState {
  bool recording = true;
  bool in_operator =
      false;               ///< in a forward or a backward, or in an op that is one but for the tape
  uint64_t observers = 0;  ///< those of the thread from this number on are watching; none for 0
  Frame* frame = nullptr;
};

extern constinit thread_local TapeState thread_tape_state;

inline TapeState& tape_state() { return thread_tape_state; }

/// While one lives, its thread is repeating a computation, for the checker or for recompute().
/// Side effects such as running statistics are then left out.
class Replaying : detail::Pinned {
 public:
  Replaying();
  ~Replaying();

  static bool active();
};

/// Replaces the thread's state for as long as it lives.
class StateScope : detail::Pinned {
 public:
  explicit StateScope(TapeState inner)
      : state_(tape_state()), outer_(std::exchange(state_, inner)) {}
  ~StateScope() { state_ = outer_; }

 private:
  TapeState& state_;
  TapeState outer_;
};

}  // namespace spool::detail
