#pragma once

#include <spool/core/kernels/cpu/loop/binder.h>
#include <spool/core/kernels/fast_paths/fused.h>

#include <vector>

namespace spool::detail::kernels::cpu {

/// Runs a Fused on the kernels that single instructions use, over one *block* of rows at a time. A
/// block is so small that the values which are not stored stay in the first-level cache.
/// Neighbouring nodes of plain arithmetic share one kernel of machine code, where there is such a
/// thing.
///
/// Blocks and their sharing among threads follow from the grid alone, and so do the bits of a sum.
class Interpreter {
 public:
  /// It serves for operands with these strides, wherever they lie, on the instruction set in use.
  Interpreter(const Fused& fused, Operands inputs, Operands outputs);
  void run(Operands inputs, Operands outputs) const;
  /// As cpu::bind_calls() does.
  bool bind(Operands inputs, Operands outputs, Binder& binder) const;

 private:
  // Where a value's rows lie: in an operand, or in one of the three blocks below.
  struct Place {
    uint32_t base;
    int64_t offset;  // in bytes
    int64_t row_stride;
    Extent extent;
    DType dtype;
  };
  static constexpr uint32_t in_constants = 0, in_shared = 1, in_scratch = 2, in_operands = 3;

  struct Call {
    struct Lane {
      uint32_t base;
      Level level;
      int64_t offset, row_bytes;
      int64_t row_stride, column_stride;
    };
    enum class Walk : uint8_t { line, rows, narrow_rows };

    SlabKernel kernel;
    int64_t columns;
    Level level;
    Walk walk;
    bool by_segment = false, is_machine_code = false;
    uint8_t width;  // of an element
    SmallVector<Lane, 4> lanes = {};
  };

  struct Operand {
    Level level;
    int64_t row_bytes;
  };
  // A reduction over all the rows, of which each task makes a part.
  struct Total {
    size_t output;
    Reducer reducer;
  };
  using Counts = std::array<int64_t, 3>;  // by Level
  using Bases = SmallVector<std::byte*, 24>;

  class Layout;
  static constexpr size_t most_planes = 32;

  static constexpr size_t at(Level level) { return static_cast<size_t>(level); }

  void cut_into_blocks();
  Counts start_of(int64_t block) const;
  Bases bases_of(Operands inputs, Operands outputs, std::byte* shared) const;
  void run_task(int64_t task, const Bases& starts, Binder* binder = nullptr) const;
  void run_calls(const std::vector<Call>& calls, const Bases& bases, const Counts& first,
                 const Counts& counts, Binder* binder) const;

  Grid grid_;
  int64_t blocks_ = 0;
  Counts most_ = {1, 0, 0};              // in a block
  std::vector<int64_t> first_segments_;  // of the blocks, and the end
  std::vector<Operand> operands_;
  std::vector<Total> totals_;
  std::vector<Call> once_, each_task_, each_block_;
  int64_t shared_bytes_ = 0, scratch_bytes_ = 0;
};

/// Whether the node may share a kernel of machine code with its neighbours over the same extent.
/// `from` is its first argument's dtype.
bool may_share_kernel(const Grid& grid, const Fused::Node& node, DType from);

}  // namespace spool::detail::kernels::cpu
