#pragma once

#include <spool/core/graph/step.h>

#include <optional>

namespace spool::detail::graph {

/// A step as a walk over the rows and columns of a matrix, which is what a Fused can take in. One
/// whose operands all run on evenly is *flat*: it has one column, and may be laid over any extent
/// with as many elements.
struct Form {
  /// How one operand follows the walk. A stride of 0 broadcasts or reduces.
  struct Walk {
    const Array* array;
    int64_t row_stride, column_stride;
    bool by_segment = false;  ///< it has a row for each segment
  };

  decltype(kernels::Fused::Node::work) work;
  kernels::Grid grid;
  Walk output;
  SmallVector<Walk, 3> inputs;
};

/// Nothing for other kinds of step, for more than two axes, and for rows with gaps.
std::optional<Form> form_of(const Step& step);

/// Whether both gradients of a product would have a form in which they run as fast as together.
bool splits_well(const kernels::ProductGradients& instruction, Operands inputs, Operands outputs);

}  // namespace spool::detail::graph
