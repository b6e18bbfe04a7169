#pragma once

#include <spool/autograd/node.h>
#include <spool/autograd/state.h>
#include <spool/core/random.h>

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

/// The one seam through which tools watch the tape. While it lives, an Observer sees the ops of
/// its thread, but not those that an Operator runs inside itself, unless they make a graph.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  /// `in_backward` marks the ops of a backward pass that creates a graph.
  virtual void after_forward(Node& /*node*/, const Call& /*call*/, bool /*in_backward*/) {}
  virtual void after_backward(Node& /*node*/, const TensorList& /*grad_outputs*/,
                              const Gradients& /*grad_inputs*/) {}

  /// Comparisons have no gradient and are no Operators, but they broadcast too.
  virtual void after_comparison(std::string_view /*op*/, const Shape& /*a*/, const Shape& /*b*/) {}

  /// Calls `visit` on this observer and on those around it, with recording and observing off.
  void notify(const auto& visit) {
    const StateScope quiet({.recording = false});
    for (Observer* observer = this; observer; observer = observer->outer_) visit(*observer);
  }

 private:
  Observer* outer_;
};

}  // namespace spool::detail
