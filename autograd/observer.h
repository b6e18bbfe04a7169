#pragma once

#include <spool/autograd/node.h>
#include <spool/autograd/state.h>
#include <spool/core/base/function_ref.h>
#include <spool/core/random.h>

#include <memory>

namespace spool::detail {

/// One call of an Operator's forward, with all that it takes to repeat it.
struct Call {
  Ref<Node> blank;  ///< a copy of the Operator from before it ran
  RandomState random;
  Inputs inputs;
  TensorList outputs;

  /// Records the same Operator, with the same random numbers, on other inputs.
  TensorList replay(const Inputs& others) const;
};

/// A base for an Operator that only stands on the tape for work that was done before it. Its Call
/// cannot be replayed.
struct Unrepeatable {};

enum class Phase : uint8_t { forward, backward, update };

/// The one seam through which tools watch the tape. While it lives, an Observer sees the ops of
/// its thread, but not those that an Operator runs inside itself, unless they make a graph.
class Observer : Pinned {
 public:
  struct Link;

  /// One that reads no values gets only begin() and end(), and has the devices' kernels timed.
  explicit Observer(bool reads_values = true);
  virtual ~Observer();

  virtual void before_forward(Node& /*node*/, const Inputs& /*inputs*/) {}
  /// `in_backward` marks the ops of a backward pass that creates a graph.
  virtual void after_forward(Node& /*node*/, const Call& /*call*/, bool /*in_backward*/) {}
  virtual void after_backward(Node& /*node*/, const TensorList& /*grad_outputs*/,
                              const Gradients& /*grad_inputs*/) {}

  /// While one does, vmap loops over its samples and recompute keeps its tape, so that the ops in
  /// their functions are seen like any others.
  virtual bool looks_inside() const { return false; }

  /// Comparisons have no gradient and are no Operators, but they broadcast too.
  virtual void after_comparison(std::string_view /*op*/, const Shape& /*a*/, const Shape& /*b*/) {}

  /// The tensor required a gradient. The call returns to `address`.
  virtual void after_detach(Tensor& /*result*/, const void* /*address*/) {}

  /// Around each forward, backward and optimizer's step, also one that throws. They may nest.
  virtual void begin(std::string_view /*name*/, Phase /*phase*/) {}
  virtual void end() noexcept {}

  /// Stops watching. This may happen at any time and on any thread: it waits for a call that is
  /// under way, so it has to come before a subclass's members are destroyed.
  void leave();

 private:
  std::shared_ptr<Link> link_;
};

/// Calls `visit` on each observer that is watching, the latest first, with recording and observing
/// off.
void notify_observers(FunctionRef<void(Observer&)> visit);

bool an_observer_reads_values();
bool an_observer_looks_inside();

/// If not, all runs as it would without observers.
inline bool values_are_watched() {
  return tape_state().observers != 0 && an_observer_reads_values();
}

/// Tells the observers, if there are any, when some work begins and ends.
class Activity : Pinned {
 public:
  Activity(std::string_view name, Phase phase) {
    if (tape_state().observers) begin(name, phase);
  }
  Activity(Node& node, Phase phase) {
    if (tape_state().observers) begin(node, phase);
  }
  ~Activity() {
    if (begun_) end();
  }

 private:
  void begin(std::string_view name, Phase phase);
  void begin(Node& node, Phase phase);
  static void end();

  bool begun_ = false;
};

}  // namespace spool::detail
