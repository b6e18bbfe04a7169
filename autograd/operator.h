#pragma once

#include <spool/autograd/guards.h>
#include <spool/autograd/node.h>

#include <concepts>
#include <string_view>
#include <vector>

namespace spool {

namespace detail {

/// Runs a fresh node's forward, and records it if an input requires a gradient.
TensorList run(Ref<Node> node, const Inputs& inputs);

/// What Operator and MultiOperator share.
class OperatorBase {
 public:
  virtual ~OperatorBase() = default;

  /// In CamelCase, as steps, reports and the registry show it.
  virtual std::string_view name() const = 0;

  /// Whether forward is given float16 and bfloat16 inputs as they are, as a view must be. If not,
  /// it gets them in float32, and its results are rounded afterwards.
  virtual bool takes_16_bits() const { return is_view(); }

  /// For the library's own views: the results show the first input's elements, and the gradient
  /// only goes back to where they lie. Any other result that shows an input's is copied.
  virtual bool is_view() const { return false; }

 protected:
  /// Keeps a tensor for backward; an undefined one holds a place. Inputs and outputs come back on
  /// the tape. With anything else first derivatives work, and second ones throw.
  void save(const Tensor& tensor) { keep(tensor, Node::Saved::Role::intermediate); }
  /// Keeps a tensor whose derivative is zero, such as a mask.
  void save_constant(const Tensor& tensor) { keep(tensor, Node::Saved::Role::constant); }
  /// The tensors in the order of their saving. Throws if one has been written to since, off the
  /// tape.
  Tensor saved(size_t index) const;

  /// Whether backward has to return a gradient for this input. Forward may ask too.
  bool needs_grad(size_t input) const;
  /// The shape of an input that needs a gradient, without keeping the input.
  const Shape& input_shape(size_t input) const;
  /// Tells a Stepper that this input's gradient is being summed down from the shape `from`.
  void report_reduction(size_t input, const Shape& from) const;

 private:
  friend TensorList run(Ref<Node> node, const Inputs& inputs);

  void keep(const Tensor& tensor, Node::Saved::Role role);
  Node& node() const;

  Node* node_ = nullptr;
};

}  // namespace detail

/// One differentiable operation. Subclass it, and call it through record().
///
/// It must be copyable, and a function of its constructor's arguments, its inputs and the random
/// state alone, so that the checker can replay it.
class Operator : public detail::OperatorBase {
 public:
  /// Runs with recording off.
  virtual Tensor forward(Inputs inputs) = 0;
  /// Returns each input's gradient, in that input's shape and dtype. Written in ops, it can be
  /// differentiated too. `grad` may have any strides.
  virtual Gradients backward(const Tensor& grad) = 0;
};

/// An Operator with several outputs.
class MultiOperator : public detail::OperatorBase {
 public:
  virtual std::vector<Tensor> forward(Inputs inputs) = 0;
  /// Takes a gradient for each output: zeros for those that were not used.
  virtual Gradients backward(Inputs grads) = 0;
};

namespace detail {

/// A node and its Operator, in one allocation.
template <class Op>
class NodeOf final : public Node {
 public:
  template <class... Args>
  explicit NodeOf(Args&&... arguments) : operator_(std::forward<Args>(arguments)...) {
    hold(operator_, std::derived_from<Op, MultiOperator>);
  }

  Ref<Node> copy() const override { return Ref<Node>(new NodeOf(operator_)); }

 private:
  Op operator_;
};

}  // namespace detail

/// Makes an Op from the arguments, runs it on the inputs, and puts it on the tape if one of them
/// requires a gradient. The result is always a fresh handle.
template <std::derived_from<Operator> Op, class... Args>
Tensor record(const Inputs& inputs, Args&&... arguments) {
  detail::Ref<detail::Node> node(new detail::NodeOf<Op>(std::forward<Args>(arguments)...));
  return std::move(detail::run(std::move(node), inputs).front());
}

template <std::derived_from<MultiOperator> Op, class... Args>
std::vector<Tensor> record(const Inputs& inputs, Args&&... arguments) {
  detail::Ref<detail::Node> node(new detail::NodeOf<Op>(std::forward<Args>(arguments)...));
  return detail::run(std::move(node), inputs);
}

}  // namespace spool
