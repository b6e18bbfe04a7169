#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

/// The instruction sets that spool has kernels for and this processor runs, the best first:
/// "AVX-512", "AVX2", "NEON", and a portable one.
std::vector<std::string> instruction_sets();

/// The one in use. It is the best unless set_instruction_set chose another.
std::string instruction_set();

/// Switches the vector kernels of the whole process. Call it while no op runs.
void set_instruction_set(std::string_view name);

/// The kernel family that OpenBLAS chose, such as "Haswell" or "SkylakeX". It is "none" where spool
/// does the large products itself: see the manual's page on performance.
std::string blas_kernel();

/// One line for a log: "AVX2 kernels, OpenBLAS on Zen, 2 threads".
std::string describe_backend();

namespace detail {
/// A number that tells the one in use from the others.
int64_t instruction_set_number();
}  // namespace detail

}  // namespace spool
