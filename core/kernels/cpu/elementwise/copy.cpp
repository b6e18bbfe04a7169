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

void run(const Copy& /*instruction*/, Operands inputs, Operands outputs) {
  const DType to = outputs[0]->dtype();
  const DType from = inputs[0]->dtype();
  for_each_element(*outputs[0], inputs,
                   to == from ? copy_kernel(size_of(to)) : cast_kernel(to, from));
}

}  // namespace spool::detail::kernels::cpu
