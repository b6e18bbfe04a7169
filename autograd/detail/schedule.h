#pragma once

#include <spool/autograd/node.h>

#include <cstdint>
#include <span>
#include <utility>

namespace spool::detail {

/// The tensors whose gradients a pass is after, in place of all the leaves.
struct Targets {
  Inputs tensors;
  /// They count as leaves without hooks: the pass is a piece of another, which goes on from them.
  bool are_boundary = false;
};

/// The part of the tape that a backward pass will walk, and the order of the walk. It is made
/// without recursion and without writing to any node.
class Schedule {
 public:
  static constexpr uint32_t nowhere = UINT32_MAX;

  /// A node or a leaf.
  struct Vertex {
    Vertex(const Edge* to, uint32_t grad) : edge(to), first_grad(grad) {}

    const Edge* edge;     ///< any one that leads here
    uint32_t first_grad;  ///< of its outputs' places among grad_count()
    uint32_t first_link = 0;
    uint32_t senders = 0;  ///< the edges along which a gradient will come
    bool wanted = false;   ///< it is a target, or on the way to one
    bool runs = false;     ///< it is a node, and one of its inputs is wanted
  };

  /// With no `targets`, every leaf that requires a gradient is one. `root` must outlive this.
  Schedule(const Edge& root, const Targets* targets);

  /// Vertex 0 is the root.
  std::span<Vertex> vertices() { return {vertices_.data(), vertices_.size()}; }
  std::span<const Vertex> vertices() const { return {vertices_.data(), vertices_.size()}; }
  /// The nodes that run, the latest first. So each comes after all that send it a gradient.
  std::span<const uint32_t> order() const { return {order_.data(), order_.size()}; }
  /// The vertex of a node's input, or `nowhere` if that gradient is not needed.
  uint32_t input_of(const Vertex& vertex, size_t input) const {
    return links_[vertex.first_link + input];
  }
  /// The vertex that an edge leads to, or `nowhere`.
  uint32_t find(const Edge& edge) const { return table_[table_position(edge)]; }
  uint32_t grad_count() const { return grad_count_; }

 private:
  void discover(const Edge& root, const Targets* targets);
  void prune(const Targets* targets);
  /// The vertex, and whether it is new.
  std::pair<uint32_t, bool> find_or_add(const Edge& edge);
  void grow_table();
  size_t table_position(const Edge& edge) const;

  SmallVector<Edge, 1> boundary_;
  SmallVector<Vertex, 32> vertices_;
  SmallVector<uint32_t, 32> order_;
  SmallVector<uint32_t, 64> links_;
  SmallVector<uint32_t, 64> table_;  ///< vertices by address, with open addressing
  uint32_t grad_count_ = 0;
};

}  // namespace spool::detail
