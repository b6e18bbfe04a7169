#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/schedule.h>

#include <algorithm>

namespace spool::detail {
namespace {

uintptr_t address_of(const Edge& edge) {
  return edge.node ? reinterpret_cast<uintptr_t>(edge.node.get())
                   : reinterpret_cast<uintptr_t>(edge.leaf.get());
}

// No node from before this time can lead to a target, so a pass stops there, however long the tape.
uint64_t earliest_use(const Targets* targets) {
  if (!targets) return 0;
  uint64_t earliest = UINT64_MAX;
  for (const Tensor& target : targets->tensors) {
    const Edge edge = edge_to(target);
    if (edge.node) earliest = std::min(earliest, edge.node->sequence + 1);
    if (edge.leaf) earliest = std::min(earliest, edge.leaf->notes ? edge.leaf->notes->since : 0);
  }
  return earliest;
}

}  // namespace

[[gnu::flatten]] Schedule::Schedule(const Edge& root, const Targets* targets)
    : table_(64, nowhere) {
  discover(root, targets);
  prune(targets);
}

size_t Schedule::table_position(const Edge& edge) const {
  const uintptr_t address = address_of(edge);
  const size_t mask = table_.size() - 1;
  size_t position = (address * 0x9E3779B97F4A7C15 >> 32) & mask;
  while (table_[position] != nowhere && address_of(*vertices_[table_[position]].edge) != address) {
    position = (position + 1) & mask;
  }
  return position;
}

[[gnu::noinline]] void Schedule::grow_table() {
  table_ = SmallVector<uint32_t, 64>(4 * table_.size(), nowhere);
  for (uint32_t i = 0; i < vertices_.size(); ++i) table_[table_position(*vertices_[i].edge)] = i;
}

std::pair<uint32_t, bool> Schedule::find_or_add(const Edge& edge) {
  uint32_t& entry = table_[table_position(edge)];
  if (entry != nowhere) return {entry, false};
  const uint32_t index = entry = static_cast<uint32_t>(vertices_.size());
  vertices_.emplace_back(&edge, grad_count_);
  grad_count_ += edge.node ? static_cast<uint32_t>(edge.node->outputs.size()) : 1;
  if (2 * vertices_.size() > table_.size()) grow_table();
  return {index, true};
}

// Always going on from the latest node found so far visits the nodes in the reverse order of their
// recording, with a heap that is only as large as the graph is wide.
void Schedule::discover(const Edge& root, const Targets* targets) {
  SmallVector<std::pair<uint64_t, uint32_t>, 16> frontier;
  const uint64_t earliest = earliest_use(targets);
  const auto reach = [&](const Edge& edge) {
    const auto [index, is_new] = find_or_add(edge);
    if (is_new && edge.node && edge.node->sequence >= earliest) {
      frontier.push_back({edge.node->sequence, index});
      std::ranges::push_heap(frontier);
    }
    return index;
  };

  reach(root);
  // A vertex that is known already is not entered.
  if (targets && targets->are_boundary) {
    for (const Tensor& target : targets->tensors) boundary_.push_back(edge_to(target));
    for (const Edge& edge : boundary_) {
      if (find(edge) == 0) frontier.clear();
      find_or_add(edge);
    }
  }
  while (!frontier.empty()) {
    std::ranges::pop_heap(frontier);
    const uint32_t index = frontier.back().second;
    frontier.pop_back();
    order_.push_back(index);
    vertices_[index].first_link = static_cast<uint32_t>(links_.size());
    for (const Edge& edge : vertices_[index].edge->node->edges) {
      links_.push_back(edge ? reach(edge) : nowhere);
    }
  }
}

void Schedule::prune(const Targets* targets) {
  if (targets) {
    for (const Tensor& target : targets->tensors) {
      const uint32_t index = find(edge_to(target));
      if (index != nowhere) vertices_[index].wanted = true;
    }
  } else {
    for (Vertex& vertex : vertices_)
      vertex.wanted = vertex.edge->leaf && itself(*vertex.edge->leaf).requires_grad;
  }

  for (size_t position = order_.size(); position-- > 0;) {
    Vertex& vertex = vertices_[order_[position]];
    for (size_t input = 0; input < vertex.edge->node->edges.size(); ++input) {
      uint32_t& link = links_[vertex.first_link + input];
      if (link != nowhere && !vertices_[link].wanted) link = nowhere;
      if (link == nowhere) continue;
      ++vertices_[link].senders;
      vertex.wanted = vertex.runs = true;
    }
  }
  const auto idle =
      std::ranges::remove_if(order_, [&](uint32_t index) { return !vertices_[index].runs; });
  order_.resize(order_.size() - idle.size());
}

}  // namespace spool::detail
