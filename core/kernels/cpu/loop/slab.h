#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace spool::detail::kernels::cpu {

/// Up to three inputs, and one or two outputs.
inline constexpr size_t max_operands = 5;

/// One operand of a slab. Strides are in elements.
struct Plane {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;

  template <class T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(data) + index * row_stride;
  }

  template <class T>
  T& at(int64_t row_index, int64_t column) const {
    return row<T>(row_index)[column * column_stride];
  }
};

/// The two innermost axes of a loop: the piece of work that a kernel is handed. Plane 0 is the
/// output, and a stride of 0 in it means that the axis is reduced.
struct Slab {
  int64_t rows;
  int64_t columns;
  std::array<Plane, max_operands> planes;

  /// A copy for the registers. It is read field by field, since one wide load of an address that
  /// the loop has just stored would wait for all of the last slab's stores.
  Plane plane(size_t index) const {
    return {planes[index].data, planes[index].row_stride, planes[index].column_stride};
  }
};

using SlabKernel = void (*)(const Slab&);

/// A slab with its kernel. A kernel that needs more than a slab is only ever given one of these.
struct KernelCall : Slab {
  SlabKernel kernel;
  int64_t depth;     ///< of a product's sums
  const void* more;  ///< an optimizer's settings, or all the planes of machine code

  void run() const { kernel(*this); }
};

/// About `count` rows, but so many that the next ones start on a cache line.
constexpr int64_t aligned_count(int64_t count) { return count < 64 ? count : count - count % 16; }

/// Rows that are too short and too odd to fill vectors one by one, as in [N, 3] * [3].
inline constexpr int64_t narrow_limit = 32;
constexpr bool is_narrow(int64_t columns) { return columns < narrow_limit && columns % 8 != 0; }

}  // namespace spool::detail::kernels::cpu
