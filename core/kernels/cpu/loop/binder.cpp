#include <spool/core/kernels/cpu/loop/binder.h>
#include <spool/core/parallel.h>
#include <spool/core/system/memory.h>

#include <algorithm>
#include <utility>

namespace spool::detail::kernels::cpu {

KernelCall& Binder::add(SlabKernel kernel, const Slab& slab, size_t planes) {
  more_planes_.emplace_back();
  KernelCall& call = calls.emplace_back(KernelCall{{slab.rows, slab.columns, {}}, kernel, 0, {}});
  std::copy_n(slab.planes.begin(), planes, call.planes.begin());
  return call;
}

void Binder::add(SlabKernel kernel, const Slab& slab, std::span<const Plane> planes) {
  KernelCall& call = add(kernel, slab, 0);
  more_planes_.back().assign(planes.begin(), planes.end());
  call.more = more_planes_.back().data();
}

std::byte* Binder::take(int64_t bytes) {
  const int64_t end = taken_ + divide_up(bytes, block_alignment) * int64_t{block_alignment};
  most_taken = std::max(most_taken, end);
  return stand_in(0) + std::exchange(taken_, end);
}

void Binder::for_each_stand_in(size_t call, FunctionRef<void(std::byte*&, size_t, int64_t)> visit) {
  std::vector<Plane>& more = more_planes_[call];
  for (Plane& plane : more.empty() ? std::span<Plane>(calls[call].planes) : more) {
    // An offset may be negative.
    const auto middle =
        reinterpret_cast<uintptr_t>(plane.data) + (uintptr_t{1} << (block_bits - 1));
    if (middle >> 62 != 1) continue;
    const size_t block = (middle - first_stand_in) >> block_bits;
    visit(plane.data, block, plane.data - stand_in(block));
  }
}

}  // namespace spool::detail::kernels::cpu
