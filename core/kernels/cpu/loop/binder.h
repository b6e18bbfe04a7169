#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/kernels/cpu/loop/slab.h>

#include <span>
#include <vector>

namespace spool::detail::kernels::cpu {

/// Lists the calls of kernels that an instruction comes to, in place of making them. Its operands
/// meanwhile have *stand-ins* for addresses, by which the calls can be pointed at any memory later.
class Binder {
 public:
  /// For each block of memory from 1 on. Block 0 is what take() hands out.
  static std::byte* stand_in(size_t block) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): no memory lies there
    return reinterpret_cast<std::byte*>(first_stand_in + (block << block_bits));
  }

  /// So many of the slab's planes count. Any of them may be null, or lie in constants.
  KernelCall& add(SlabKernel kernel, const Slab& slab, size_t planes);
  /// For a kernel that takes its planes from `more`.
  void add(SlabKernel kernel, const Slab& slab, std::span<const Plane> planes);
  /// Memory for the time of one instruction.
  std::byte* take(int64_t bytes);
  void next_instruction() { taken_ = 0; }

  /// Visits each address that stands in, with its block and its offset in that.
  void for_each_stand_in(size_t call, FunctionRef<void(std::byte*&, size_t, int64_t)> visit);

  std::vector<KernelCall> calls;
  int64_t most_taken = 0;

 private:
  static constexpr uintptr_t first_stand_in = uintptr_t{1} << 62;
  static constexpr int block_bits = 42;

  std::vector<std::vector<Plane>> more_planes_;  // for each call
  int64_t taken_ = 0;
};

/// Calls a kernel now, or has a binder list the call.
inline void call_or_bind(Binder* binder, SlabKernel kernel, const Slab& slab, size_t planes) {
  binder ? void(binder->add(kernel, slab, planes)) : kernel(slab);
}

}  // namespace spool::detail::kernels::cpu
