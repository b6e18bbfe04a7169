#include <spool/autograd/detail/notes.h>
#include <spool/core/kernels/fast_paths/checksum.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/transforms/detail/segment_checksums.h>

#include <algorithm>

namespace spool::detail {
namespace {

[[noreturn]] void refuse_changed_segment(const kernels::CheckFailure& /*failure*/,
                                         int64_t /*number*/) {
  throw TapeError(
      "Recompute: the segment gives another result than in the forward pass, or reads another "
      "tensor on the way. A tensor, a mode or a variable that it uses has changed since. In a "
      "loop, "
      "capture by value.");
}

}  // namespace

Targets boundary_at(const Inputs& inputs) {
  Targets boundary{.tensors = {}, .are_boundary = true};
  for (const Tensor& input : inputs) {
    if (input.requires_grad()) boundary.tensors.push_back(input);
  }
  return boundary;
}

SegmentChecksums::SegmentChecksums(const Tensor& y, const Inputs& inputs, uint64_t start,
                                   uint64_t first_start)
    : shape_(y.shape()),
      result_checksum_(kernels::checksum(y.array())),
      saved_checksum_(kernels::full({}, 0, DType::i64, y.device())) {
  if (!y.requires_grad()) return;
  const Targets boundary = boundary_at(inputs);
  const Edge root = edge_to(y);
  const Schedule schedule(root, &boundary);
  const auto key_of = [&](const Edge& edge) { return std::pair(schedule.find(edge), edge.output); };
  std::map<std::pair<uint32_t, uint32_t>, size_t> places;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].requires_grad()) places.emplace(key_of(edge_to(inputs[i])), i);
  }
  const auto add_use = [&](const Edge& edge) {
    if (!edge) return;
    ++edges_;
    const bool made_inside = edge.leaf && edge.leaf->notes->since > start;
    const auto place = places.find(key_of(edge));
    if (!made_inside && place != places.end()) uses_.push_back(place->second);
  };

  add_use(root);
  for (const uint32_t index : schedule.order()) {
    const Node& node = *schedule.vertices()[index].edge->node;
    if (node.sequence < first_start) continue;
    std::ranges::for_each(node.edges, add_use);
    for (const Node::Saved& saved : node.saved) {
      const Tensor& value = saved.tensor;
      // An intermediate follows from the rest, and may have parts that were never written.
      if (!value.defined() || saved.role == Node::Saved::Role::intermediate || edge_to(value).leaf)
        continue;
      kernels::update(saved_checksum_, kernels::Formula::add,
                      kernels::move_to(kernels::checksum(value.array()), y.device()));
    }
  }
}

// Parameters may be frozen or unfrozen between the two runs, which changes what is recorded.
void SegmentChecksums::require_same(const SegmentChecksums& first, const Inputs& inputs) const {
  const kernels::CheckFailure changed{refuse_changed_segment, "recompute", shape_};
  if (shape_ != first.shape_) refuse_changed_segment(changed, 0);
  auto next = uses_.begin();
  for (const size_t use : first.uses_) {
    if (!inputs[use].requires_grad()) continue;
    next = std::find(next, uses_.end(), use);
    if (next == uses_.end()) refuse_changed_segment(changed, 0);
    ++next;
  }

  // The same ops on the same values give the same bits.
  const auto compare = [&](const Array& a, const Array& b) {
    kernels::check(kernels::map(kernels::Formula::subtract, a, b), {1, changed});
  };
  compare(result_checksum_, first.result_checksum_);
  if (edges_ == first.edges_ && uses_ == first.uses_)
    compare(saved_checksum_, first.saved_checksum_);
}

}  // namespace spool::detail
