// The instruction sets and the drivers that this build has. Nothing else refers to them, so a
// program that needs fewer links another copy of this file, and they are never compiled.
#include <spool/core/kernels/backend.h>
#include <spool/core/kernels/cpu/vectors.h>

namespace spool::detail::kernels::cpu {

extern const VectorKernels *const avx512, *const avx2, *const baseline;

std::span<const VectorKernels* const> built_vector_kernels() {
  static const std::array all = {SPOOL_INSTRUCTION_SETS};
  return all;
}

}  // namespace spool::detail::kernels::cpu

namespace spool::detail::kernels {

#ifndef SPOOL_WITH_CUDA
std::vector<DeviceOffer> find_cuda_devices() {
  throw DeviceError("spool was built without CUDA. Install the CUDA toolkit, and run CMake again");
}
#endif

#ifndef SPOOL_WITH_OPENCL
std::vector<DeviceOffer> find_opencl_devices() {
  throw DeviceError(
      "spool was built without OpenCL. Install its headers and CLBlast's (libclblast-dev on "
      "Debian), and run CMake again");
}
#endif

}  // namespace spool::detail::kernels
