#include <spool/core/kernels/cpu/elementwise/copiers.h>
#include <spool/core/kernels/cpu/loop/loop.h>
#include <spool/core/kernels/cpu/loop/plain.h>
#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels::cpu {
namespace {

SlabKernel cast_kernel(DType to, DType from) {
  return dispatch(to, [&]<class To>() {
    return dispatch(from, []<class From>() -> SlabKernel {
      return [](const Slab& slab) {
        plain_slab<To, From>(slab, [](From value) { return convert<To>(value); });
      };
    });
  });
}

}  // namespace

SlabKernel copy_kernel(DType to, DType from) {
  return to == from ? copy_kernel(size_of(to)) : cast_kernel(to, from);
}

void run(const Copy& /*instruction*/, Operands inputs, Operands outputs) {
  for_each_element(*outputs[0], inputs, copy_kernel(outputs[0]->dtype(), inputs[0]->dtype()));
}

}  // namespace spool::detail::kernels::cpu
