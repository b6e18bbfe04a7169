// Which instruction set the vector kernels use.
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>
#include <spool/core/system/processor.h>

#include <fmt/ranges.h>
#include <hwy/targets.h>

namespace spool {
namespace {

namespace cpu = detail::kernels::cpu;

// Highway 1.0 reports no NEON where there is no AES, though it compiles for it as the baseline.
std::vector<const cpu::VectorKernels*> usable_vectors() {
  int64_t wanted = hwy::SupportedTargets() | HWY_STATIC_TARGET;
  std::vector<const cpu::VectorKernels*> usable;
  for (const cpu::VectorKernels* each : cpu::built_vector_kernels()) {
    if ((wanted & each->target()) != 0) usable.push_back(each);
    wanted &= ~each->target();  // with -march, the baseline is one of the others
  }
  if (usable.empty()) throw DeviceError("this program was built for another kind of processor");
  return usable;
}

std::string name_of_set(const cpu::VectorKernels& set) {
  return set.target() == HWY_AVX3 ? "AVX-512" : hwy::TargetName(set.target());
}

}  // namespace

const cpu::VectorKernels& cpu::choose_best_vectors() {
  return *(chosen_vectors = usable_vectors()[0]);
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::VectorKernels* each : usable_vectors()) names.push_back(name_of_set(*each));
  return names;
}

std::string instruction_set() { return name_of_set(cpu::vectors()); }

int64_t detail::instruction_set_number() { return cpu::vectors().target(); }

void set_instruction_set(std::string_view name) {
  for (const cpu::VectorKernels* each : usable_vectors()) {
    if (name_of_set(*each) != name) continue;
    cpu::chosen_vectors = each;
    return;
  }
  throw ValueError("set_instruction_set: {:?} is not one of this processor's: {}", name,
                   fmt::join(instruction_sets(), ", "));
}

std::string describe_backend() {
  return fmt::format("{} kernels, OpenBLAS on {}, {} thread{}", instruction_set(), blas_kernel(),
                     num_threads(), num_threads() == 1 ? "" : "s");
}

}  // namespace spool
