#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/loop/loop.h>
#include <spool/core/kernels/cpu/loop/plain.h>
#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels::cpu {
namespace {

template <class T>
SlabKernel cast_kernel_of(bool widens) {
  if (widens)
    return [](const Slab& slab) { plain_slab<float, T>(slab, [](T x) { return x.widened(); }); };
  return [](const Slab& slab) { plain_slab<T, float>(slab, [](float x) { return T::of(x); }); };
}

SlabKernel cast_kernel(DType to, DType from) {
  if (to == DType::f16 || from == DType::f16) return cast_kernel_of<Float16>(to == DType::f32);
  if (to == DType::bf16 || from == DType::bf16) return cast_kernel_of<BFloat16>(to == DType::f32);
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
  return to == from ? vectors().copy_kernel(size_of(to)) : cast_kernel(to, from);
}

void run(const Copy& /*instruction*/, Operands inputs, Operands outputs) {
  for_each_element(*outputs[0], inputs, copy_kernel(outputs[0]->dtype(), inputs[0]->dtype()));
}

}  // namespace spool::detail::kernels::cpu
