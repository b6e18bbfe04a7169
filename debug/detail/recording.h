#pragma once

#include <spool/autograd/observer.h>

namespace spool::detail {

/// What the tools keep on a node: its call site, and the call itself with all its values.
struct Recording final : Trace {
  /// With the values of its time, as far as no write off the tape has changed them.
  Call call() const;

  Ref<Node> blank;
  RandomState random;
  std::vector<SavedValue> inputs, outputs;  ///< detached, or they would hold the node
  bool in_backward = false;
};

/// The node's recording, if it was made under a Recorder.
inline const Recording* recording_of(const Node& node) {
  return static_cast<const Recording*>(node.trace.get());
}

/// The value at the end of an edge: a leaf's, or a recorded result's. Otherwise undefined.
Tensor value_at(const Edge& edge);

/// Leaves a Recording on each node that its thread puts on the tape.
class Recorder : public Observer {
 public:
  void before_forward(Node& node, const Inputs& inputs) override;
  void after_forward(Node& node, const Call& call, bool in_backward) override;

 private:
  std::vector<SavedValue> inputs_;  // from before the forward, which may be a write
};

}  // namespace spool::detail
