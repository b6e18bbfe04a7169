#pragma once

#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/core/kernels/primitives/reduce.h>

#include <variant>
#include <vector>

namespace spool::detail::kernels {

/// A value has one row for all the rows of a matrix, one for each segment of them, or one for each.
enum class Level : uint8_t { one, segments, rows };

/// How much of a matrix a value tells apart. It broadcasts over the rest.
struct Extent {
  Level level = Level::one;
  bool wide = false;  ///< it has all the columns, and otherwise one
  bool operator==(const Extent&) const = default;
};

/// The sizes of a matrix with elements, whose rows may be cut into segments as SegmentReduce's are.
struct Grid {
  int64_t rows = 1, columns = 1;
  std::span<const int64_t> offsets = {};

  int64_t count(Level level) const {
    return level == Level::rows ? rows : level == Level::one ? 1 : std::ssize(offsets) - 1;
  }
  int64_t width(Extent extent) const { return extent.wide ? columns : 1; }
  int64_t numel(Extent extent) const { return count(extent.level) * width(extent); }
  Shape shape(Extent extent) const { return {count(extent.level), width(extent)}; }
  Extent whole() const { return {Level::rows, columns > 1}; }
};

/// inputs -> outputs: copies, maps and reductions over one matrix, in a single pass.
///
/// Its values are the inputs and then the nodes' results. Each operand has its extent's shape, and
/// dense rows. An output may be an input too, if both are of the whole matrix. No node reads a
/// reduction over all the rows, since that is complete only when the pass is.
struct Fused {
  struct Node {
    std::variant<Copy, Map, Reducer> work;
    SmallVector<uint32_t, 3> arguments;  ///< values, which broadcast to `over`
    Extent over;
    Extent extent;  ///< of its result: `over`, or less for a reduction
    DType dtype;
    int output = -1;  ///< where it is stored, if anywhere

    bool reduces() const { return std::holds_alternative<Reducer>(work); }
    bool sums_up_rows() const { return over.level != Level::one && extent.level == Level::one; }
  };

  Grid grid;
  std::vector<Extent> inputs;
  std::vector<Node> nodes;

  Extent extent_of(uint32_t value) const {
    return value < inputs.size() ? inputs[value] : nodes[value - inputs.size()].extent;
  }
  DType dtype_of(uint32_t value, Operands operands) const {
    return value < inputs.size() ? operands[value]->dtype() : nodes[value - inputs.size()].dtype;
  }
};

/// Bounds the arguments of a GPU's kernel. There a group also computes in one floating dtype, with
/// booleans beside it, has no segments but to repeat, and reduces only along its rows.
inline constexpr size_t most_values_on_gpu = 40;

void decompose(const Fused& instruction, Operands inputs, Operands outputs);

}  // namespace spool::detail::kernels
