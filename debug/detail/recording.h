#pragma once

#include <spool/autograd/observer.h>

namespace spool::detail {

/// What the tools keep on a node: its call site, and the call itself with all its values.
struct Recording final : Trace {
  Call call;  ///< its tensors are detached, or they would hold the node
  bool in_backward = false;
};

/// The node's recording, if it was made under a Recorder.
inline const Recording* recording_of(const Node& node) {
  return static_cast<const Recording*>(node.trace.get());
}

/// The value at the end of an edge: a leaf's, or a recorded result's. Otherwise undefined.
inline Tensor value_at(const Edge& edge) {
  if (edge.leaf) return Tensor(edge.leaf);
  return edge.node && recording_of(*edge.node) ? recording_of(*edge.node)->call.outputs[edge.output]
                                               : Tensor();
}

/// Leaves a Recording on each node that its thread puts on the tape.
class Recorder : public Observer {
 public:
  void after_forward(Node& node, const Call& call, bool in_backward) override;
};

}  // namespace spool::detail
