#pragma once

#include <spool/autograd/detail/schedule.h>

#include <vector>

namespace spool::detail {

/// What one recorded run of a recomputed segment went through. Its result alone could hide a
/// change, as behind a gate of 0.
class SegmentChecksums {
 public:
  /// `inputs` are all that the first run took from outside, and the times are Node::tick()s from
  /// just before this run and the first. A run may use what the first one made and kept.
  SegmentChecksums(const Tensor& y, const Inputs& inputs, uint64_t start, uint64_t first_start);

  /// Throws a TapeError unless this run repeats the first, whose inputs are now `inputs`.
  void require_same(const SegmentChecksums& first, const Inputs& inputs) const;

 private:
  Shape shape_;
  std::vector<size_t> uses_;  ///< of the inputs that require a gradient, by their places
  size_t edges_ = 0;
  Array result_checksum_;
  Array saved_checksum_;  ///< of all that the run's Operators saved, but for leaves
};

/// The inputs that require a gradient, as the end of a pass.
Targets boundary_at(const Inputs& inputs);

}  // namespace spool::detail
