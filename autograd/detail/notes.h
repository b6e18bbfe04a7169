#pragma once

#include <spool/autograd/node.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace spool::detail {

class GradientSink;

/// A gradient that is zero but for some rows, which may repeat and then add up.
struct GradRows {
  Tensor ids, values;
};

/// A lock for a few instructions, which asks nothing of the system while nobody else has it.
class SpinLock {
 public:
  bool try_lock() { return !is_taken_.exchange(true, std::memory_order_acquire); }
  void lock() {
    while (!try_lock()) std::this_thread::yield();
  }
  void unlock() { is_taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_taken_ = false;
};

/// What is attached to a place on the tape. Most results never have any.
struct Notes final : Counted {
  std::string name;
  std::map<int, std::shared_ptr<Tensor::Hook>> hooks;  ///< by their numbers
  int hooks_added = 0;
  uint64_t since = Node::tick();  ///< no node from before then leads to a leaf with these notes
  bool retains_grad = false;
  GradientSink* sink = nullptr;        ///< of a leaf that is trained on several ranks
  std::atomic<bool> is_table = false;  ///< a gradient has come from a look-up of its rows

  SpinLock grad_mutex;  ///< passes on several threads may share a leaf
  Tensor grad;
  /// In place of `grad`, until something needs it dense.
  SmallVector<GradRows, 1> grad_rows;
  int64_t listed_rows = 0, table_rows = 0;

  /// With the mutex held.
  Tensor& dense_grad();
  void replace_grad(Tensor other) {
    const std::scoped_lock lock(grad_mutex);
    std::swap(grad, other);
    grad_rows.clear();
    listed_rows = 0;
  }
};

inline Ref<Notes>& notes_slot(const Edge& edge) {
  return edge.node ? edge.node->outputs[edge.output].notes : edge.leaf->notes;
}

inline Ref<Notes>& notes_slot(const Tensor& tensor) {
  TensorImpl& impl = tensor.on_tape();
  if (impl.has_stub) [[unlikely]]
    need_real_edge(impl);
  return impl.edge ? notes_slot(impl.edge) : impl.notes;
}

/// Makes them where there are none yet.
inline Notes& notes_of(const Tensor& tensor) {
  Ref<Notes>& slot = notes_slot(tensor);
  if (!slot) slot = Ref(new Notes);
  return *slot;
}

/// One edge for each tensor of the vertex that `edge` leads to: a node's outputs, or the leaf.
inline std::vector<Edge> edges_into(const Edge& edge) {
  std::vector<Edge> edges(edge.node ? edge.node->outputs.size() : 1, edge);
  for (uint32_t i = 0; i < edges.size(); ++i) edges[i].output = i;
  return edges;
}

/// The name of the tensor at the end of an edge, or "".
inline std::string name_of(const Edge& edge) {
  return edge && notes_slot(edge) ? notes_slot(edge)->name : "";
}

}  // namespace spool::detail
