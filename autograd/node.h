#pragma once

#include <spool/autograd/inputs.h>
#include <spool/autograd/saved_value.h>

#include <cstdint>
#include <string>

namespace spool::detail {

class OperatorBase;

/// What a tool attaches to a node.
struct Trace : Counted {
  std::string where;  ///< the user's "file:line"
};

/// One recorded Operator. It holds the edges to its inputs and what its backward needs, and no
/// more, so dropping a tensor frees its history.
class Node : public Counted {
 public:
  /// All that the engine needs to know of a result, in order to check and label its gradient.
  struct Output {
    explicit Output(const Tensor& tensor)
        : shape(tensor.shape()),
          lod(tensor.lod()),
          dtype(tensor.dtype()),
          device(tensor.device()) {}

    Shape shape;
    Lod lod;
    Ref<Notes> notes;
    DType dtype;
    Device device;
  };

  /// An output is held without its node, which would be a cycle.
  struct Saved : SavedValue {
    enum class Role : uint8_t { input, output, constant, intermediate };

    Saved(Tensor value, Role first_guess) : SavedValue(std::move(value)), role(first_guess) {}

    uint32_t output = 0;
    Role role;
  };

  Node();
  ~Node() override;

  OperatorBase& op() { return *op_; }
  /// A node with a copy of the Operator, and nothing else.
  virtual Ref<Node> copy() const = 0;
  TensorList forward(const Inputs& inputs);
  Gradients backward(const TensorList& grad_outputs);

  /// Puts the node on the tape, once `edges` is filled: after every node that it depends on.
  void stamp();
  /// The least `sequence` that a node stamped from now on can have.
  static uint64_t now();
  /// A time that is after every node and tick so far, and before all that are to come.
  static uint64_t tick();
  /// Makes `tensor`, a handle that nobody else holds, the node's next output. With `hands_over`, it
  /// may take the caller's reference, which saves two atomic writes.
  static void add_output(Ref<Node>& node, const Tensor& tensor, bool hands_over = false);
  void free_saved();

  SmallVector<Edge, 2> edges;  ///< one for each input; none if the call was not recorded
  SmallVector<Output, 1> outputs;
  SmallVector<Saved, 2> saved;
  Ref<Trace> trace;
  uint64_t sequence = 0;
  Device device;       ///< the operands', which is the default one in forward and backward
  bool saves = false;  ///< forward saved something
  std::atomic<bool> is_spent = false;  ///< a pass that retains nothing has run it

  /// How many passes are reading `saved`, or one of these. Passes on several threads may meet here.
  std::atomic<int> readers = 0;
  static constexpr int taken = -1;  ///< by a pass that is about to free it
  static constexpr int freed = -2;

 protected:
  void hold(OperatorBase& op, bool is_multi) {
    op_ = &op;
    is_multi_ = is_multi;
  }

 private:
  void dispose() final;

  bool is_multi_ = false;
  OperatorBase* op_ = nullptr;
  Node* next_to_delete_ = nullptr;
};

/// The edge that leads to `tensor`: empty unless it requires a gradient.
inline Edge edge_to(const Tensor& tensor) {
  TensorImpl& impl = tensor.on_tape();
  if (impl.has_stub) [[unlikely]]
    need_real_edge(impl);
  if (impl.edge || !impl.requires_grad) return impl.edge;
  return {.node = {}, .leaf = Ref<TensorImpl>::share(impl)};
}

/// A new handle whose gradient goes along `edge`.
Tensor attach(Array values, Lod lod, Edge edge);

/// A tensor as it is when it stands for no other.
inline const TensorImpl& itself(const TensorImpl& impl) {
  return impl.original ? *impl.original : impl;
}

// What lies at the end of an edge that is not empty.
inline const Shape& shape_of(const Edge& edge) {
  return edge.node ? edge.node->outputs[edge.output].shape : edge.leaf->array.shape();
}
inline DType dtype_at(const Edge& edge) {
  return edge.node ? edge.node->outputs[edge.output].dtype : itself(*edge.leaf).array.dtype();
}
inline Device device_at(const Edge& edge) {
  return edge.node ? edge.node->outputs[edge.output].device : itself(*edge.leaf).array.device();
}

inline const Lod& lod_of(const Edge& edge) {
  return edge.node ? edge.node->outputs[edge.output].lod : edge.leaf->lod;
}

}  // namespace spool::detail
