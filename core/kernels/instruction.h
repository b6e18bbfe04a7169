#pragma once

#include <spool/core/kernels/fast_paths/checksum.h>
#include <spool/core/kernels/fast_paths/finished.h>
#include <spool/core/kernels/fast_paths/fourier.h>
#include <spool/core/kernels/fast_paths/fused.h>
#include <spool/core/kernels/fast_paths/layers/attention.h>
#include <spool/core/kernels/fast_paths/layers/convolution.h>
#include <spool/core/kernels/fast_paths/layers/optimizer_steps.h>
#include <spool/core/kernels/fast_paths/layers/pooling.h>
#include <spool/core/kernels/fast_paths/layers/recurrence.h>
#include <spool/core/kernels/fast_paths/layers/row_norm.h>
#include <spool/core/kernels/fast_paths/layers/softmax.h>
#include <spool/core/kernels/fast_paths/layers/targets.h>
#include <spool/core/kernels/fast_paths/linked_scan.h>
#include <spool/core/kernels/fast_paths/product_gradients.h>
#include <spool/core/kernels/fast_paths/rows.h>
#include <spool/core/kernels/fast_paths/squares.h>
#include <spool/core/kernels/fast_paths/triangle.h>
#include <spool/core/kernels/host/linalg.h>
#include <spool/core/kernels/host/shuffle.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/generate.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/core/kernels/primitives/matmul.h>
#include <spool/core/kernels/primitives/reduce.h>
#include <spool/core/kernels/primitives/scan.h>
#include <spool/core/kernels/primitives/sort.h>

#include <array>
#include <utility>
#include <variant>

namespace spool::detail::kernels {

/// All that a back end can be asked to do. Each is a plain struct of attributes, whose comment
/// gives its operands as `inputs -> outputs`, with those that may be left out in brackets. Outputs
/// come allocated, and uninitialized unless the instruction is said to update them.
using InstructionKinds = std::variant<
    // Primitives, which every back end has.
    Copy, Map, Reduce, ArgReduce, SegmentReduce, Scan, Sort, Search, Gather, Scatter, Check, Matmul,
    Ramp, Random, DropoutFactors,
    // Fast paths, which a back end may leave to their decompose().
    Attention, AttentionBackward, Checksum, Convolution, Finished, Fourier, Fused, LinkedScan,
    Pooling, Unpooling, ProductGradients, Recurrence, RecurrenceBackward, RowNorm, RowNormBackward,
    RepeatRows, PickRows, SegmentPeaks, GroupPeaks, Softmax, Squares, WeighTargets, Triangle,
    SgdStep, AdamStep, RmspropStep, AdagradStep,
    // Those that always run on the CPU, with a copy each way.
    Solve, Cholesky, LogDeterminant, SingularValues, Orthogonalize, Eigenvalues, Shuffle>;

/// One of them. The variant's own members, and std::visit, make a function for each kind whose
/// symbol spells out all the kinds. Those symbols would be a sixth of the static library.
struct Instruction : InstructionKinds {
  using InstructionKinds::InstructionKinds;
  Instruction();
  Instruction(const Instruction& other);
  Instruction(Instruction&& other) noexcept;
  Instruction& operator=(const Instruction& other);
  Instruction& operator=(Instruction&& other) noexcept;
  ~Instruction();

  auto visit(const auto& visitor) { return dispatch(*this, visitor, Kinds()); }
  auto visit(const auto& visitor) const { return dispatch(*this, visitor, Kinds()); }

 private:
  using Kinds = std::make_index_sequence<std::variant_size_v<InstructionKinds>>;

  template <size_t Kind, class Self, class Visitor>
  static auto visit_as(Self& self, const Visitor& visitor) {
    return visitor(*std::get_if<Kind>(&self));
  }

  template <class Self, class Visitor, size_t... Kind>
  static auto dispatch(Self& self, const Visitor& visitor, std::index_sequence<Kind...> /*all*/) {
    static constexpr std::array ways = {&visit_as<Kind, Self, Visitor>...};
    return ways[self.index()](self, visitor);
  }
};

template <class I>
concept FastPath = requires(const I& instruction, Operands operands) {
  decompose(instruction, operands, operands);
};

template <class I>
concept OnHost = I::on_host;

}  // namespace spool::detail::kernels
