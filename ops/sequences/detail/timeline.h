#pragma once

#include <spool/ops/detail/sequences.h>

#include <array>

namespace spool::detail {

/// The order in which a recurrence meets the rows of a batch: step by step, and in each step the
/// longest sequences first. So a step is one block of rows, which shrinks as sequences end.
class Timeline {
 public:
  /// For the layout of x: [time, batch, features], or [rows, features] with a LoD.
  Timeline(const Tensor& x, bool both_ways);

  int64_t batch() const { return batch_; }
  /// Sequence t is the rows of step t.
  const Lod& steps() const { return steps_; }

  /// From x's layout to [rows, features] in that order, and back. If `reversed`, each sequence runs
  /// from its end.
  Tensor to_steps(const Tensor& x, bool reversed) const;
  Tensor from_steps(const Tensor& rows, bool reversed) const;

  /// One row for each sequence: from the batch's order to that within a step, and back.
  Tensor sort(const Tensor& state) const;
  Tensor unsort(const Tensor& state) const;

 private:
  void order_sequences(bool both_ways);

  Lod lod_;
  int64_t time_ = 0;
  int64_t batch_ = 0;
  Lod steps_;
  // For a ragged batch.
  Picks longest_first_;
  std::array<Picks, 2> rows_;
};

}  // namespace spool::detail
