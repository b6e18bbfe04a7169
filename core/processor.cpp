#include <spool/core/error.h>
#include <spool/core/kernels/cpu/elementwise/formulas.h>
#include <spool/core/kernels/cpu/product/blas.h>
#include <spool/core/parallel.h>
#include <spool/core/processor.h>

#include <fmt/ranges.h>
#include <hwy/targets.h>

#include <atomic>

namespace spool {
namespace {

constinit std::atomic<size_t> chosen_target = 0;

// Highway's bits, on which lower is better. Read once, since disabling a target hides it.
const std::vector<int64_t>& targets() {
  static const std::vector<int64_t> all = [] {
    // Highway 1.0 reports no NEON where there is no AES, but falls back on it all the same.
    const std::vector<int64_t> found = hwy::SupportedAndGeneratedTargets();
    return found.empty() ? std::vector<int64_t>{HWY_STATIC_TARGET} : found;
  }();
  return all;
}

std::string name_of(int64_t target) {
  return target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : targets()) names.push_back(name_of(target));
  return names;
}

std::string instruction_set() { return name_of(targets()[chosen_target]); }

size_t detail::instruction_set_number() { return chosen_target; }

void set_instruction_set(std::string_view name) {
  for (size_t i = 0; i < targets().size(); ++i) {
    if (name_of(targets()[i]) == name) {
      hwy::DisableTargets(targets()[i] - 1);
      chosen_target = i;
      detail::kernels::cpu::forget_vector_kernels();
      return;
    }
  }
  throw ValueError("set_instruction_set: {:?} is not one of this processor's: {}", name,
                   fmt::join(instruction_sets(), ", "));
}

std::string blas_kernel() { return detail::kernels::cpu::blas_kernel_name(); }

std::string describe_backend() {
  return fmt::format("{} kernels, OpenBLAS on {}, {} thread{}", instruction_set(), blas_kernel(),
                     num_threads(), num_threads() == 1 ? "" : "s");
}

}  // namespace spool
