#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/kernels/cpu/loop/slab.h>
#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels::cpu {

/// The one loop behind every elementwise op and reduction: a walk over a shape, to which an
/// output and some inputs are broadcast, with its axes merged as far as all their strides allow.
struct Loop {
  struct Axis {
    int64_t size = 1;
    std::array<int64_t, max_operands> strides{};
    bool is_reduced() const { return strides[0] == 0; }
  };

  /// `shape` has elements. Its axes nest as `order` says.
  Loop(const Shape& shape, const AxisOrder& order, const Array& out, Operands inputs);
  /// The walk over `out` in its memory order.
  Loop(const Array& out, Operands inputs) : Loop(out.shape(), out.memory_order(), out, inputs) {}
  /// The walk over one slab of so many operands, whose elements have `width` bytes.
  Loop(const Slab& slab, size_t operands, int64_t width);

  const Axis& rows() const { return axes[axes.size() - 2]; }
  const Axis& columns() const { return axes.back(); }

  /// Cuts the loop into boxes of at most `box` along each axis, and visits them on the threads.
  void for_each_box(const Extents& box, FunctionRef<void(const Loop&)> visit) const;

  /// How many of those boxes meet in each element of an operand.
  int64_t parts(const Extents& box, size_t operand) const;

  /// Gives such boxes each a row of `copies` to write to, in place of the operand.
  void split(size_t operand, const Array& copies) {
    data[operand] = copies.bytes();
    part_strides[operand] = copies.size(1);
  }

  /// The walk of an elementwise op, with boxes of a size that suits threads.
  void for_each_chunk(FunctionRef<void(const Loop&)> visit) const;

  /// Visits the slabs in order, on the calling thread.
  template <class Visit>
  void for_each_slab(const Visit& visit) const {
    Slab slab{rows().size, columns().size, {}};
    for (size_t i = 0; i < count; ++i) {
      slab.planes[i] = {data[i], rows().strides[i], columns().strides[i]};
    }
    axes.size() == 2 ? visit(slab) : walk(0, slab, visit);
  }

  SmallVector<Axis, 6> axes;  ///< outermost first; at least two
  size_t count;               ///< of operands
  std::array<std::byte*, max_operands> data{};
  std::array<int64_t, max_operands> widths{};  ///< the bytes in an element
  std::array<int64_t, max_operands> part_strides{};

 private:
  template <class Visit>
  void walk(size_t depth, Slab slab, const Visit& visit) const {
    const Axis& axis = axes[depth];
    const bool innermost = depth + 3 == axes.size();
    std::array<int64_t, max_operands> steps{};
    for (size_t i = 0; i < max_operands; ++i) steps[i] = axis.strides[i] * widths[i];
    for (int64_t left = axis.size; true;) {
      innermost ? visit(slab) : walk(depth + 1, slab, visit);
      if (--left == 0) return;
      for (size_t i = 0; i < max_operands; ++i) slab.planes[i].data += steps[i];
    }
  }
};

/// Runs a kernel that takes any strides over all of `out`, on the threads.
void for_each_element(const Array& out, Operands inputs, FunctionRef<void(const Slab&)> kernel);

}  // namespace spool::detail::kernels::cpu
