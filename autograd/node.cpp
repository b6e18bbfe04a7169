#include <spool/autograd/node.h>
#include <spool/autograd/operator.h>

#include <atomic>

namespace spool::detail {

namespace {

constinit std::atomic<uint64_t> tape_clock = 0;

}  // namespace

Node::Node() = default;
[[gnu::flatten]] Node::~Node() = default;

TensorList Node::forward(const Inputs& inputs) {
  TensorList results;
  if (is_multi_) {
    results = static_cast<MultiOperator&>(op()).forward(inputs);
  } else {
    results.emplace_back(static_cast<Operator&>(op()).forward(inputs));
  }
  return results;
}

Gradients Node::backward(const TensorList& grad_outputs) {
  if (is_multi_) return static_cast<MultiOperator&>(op()).backward(grad_outputs);
  return static_cast<Operator&>(op()).backward(grad_outputs[0]);
}

void Node::stamp() { sequence = tick(); }

uint64_t Node::tick() { return tape_clock.fetch_add(1, std::memory_order_relaxed); }

uint64_t Node::now() { return tape_clock.load(std::memory_order_relaxed); }

void Node::add_output(Ref<Node>& node, const Tensor& tensor, bool hands_over) {
  node->outputs.emplace_back(tensor);
  if (!is_floating(tensor.dtype())) return;
  TensorImpl& impl = tensor.impl();
  impl.edge.output = static_cast<uint32_t>(node->outputs.size() - 1);
  impl.edge.node = hands_over ? std::move(node) : Ref(node);
  impl.requires_grad = true;
}

void Node::free_saved() {
  is_spent.store(true, std::memory_order_relaxed);
  if (!saves) return;
  readers.store(freed, std::memory_order_relaxed);
  saved.clear();
}

// Deleting a node drops its inputs' nodes, and a long tape would overflow the stack that way. So
// only the outermost call on a thread deletes, and the inner ones add to its list.
void Node::dispose() {
  constinit thread_local Node* waiting = nullptr;
  constinit thread_local bool deleting = false;
  next_to_delete_ = std::exchange(waiting, this);
  if (std::exchange(deleting, true)) return;
  while (waiting) delete std::exchange(waiting, waiting->next_to_delete_);
  deleting = false;
}

Tensor attach(Array values, Lod lod, Edge edge) {
  Tensor result(std::move(values), std::move(lod));
  result.impl().requires_grad = static_cast<bool>(edge);
  result.impl().edge = std::move(edge);
  return result;
}

}  // namespace spool::detail
