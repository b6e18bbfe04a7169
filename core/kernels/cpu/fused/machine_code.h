#pragma once

#include <spool/core/dtype.h>
#include <spool/core/kernels/cpu/loop/slab.h>
#include <spool/core/kernels/primitives/formula.h>
#include <spool/core/small_vector.h>

#include <optional>
#include <vector>

namespace spool::detail::kernels::cpu {

/// Some maps over one slab, in one floating dtype. Its values are the inputs, and then the results.
struct Arithmetic {
  /// How a plane lies along a row. One that streams is dense, and not yet in the cache.
  enum class Lie : uint8_t { constant, dense, streaming };
  struct Step {
    std::optional<Formula> formula;  ///< none for a copy
    SmallVector<uint32_t, 3> arguments;
    bool is_stored;
  };

  DType dtype;
  size_t inputs = 0;
  SmallVector<Lie, 16> planes = {};  ///< of the inputs, and then of the results that are stored
  std::vector<Step> steps = {};
};

/// Whether the formula needs nothing but what the processor has instructions for.
bool is_arithmetic(Formula formula);

/// A kernel that keeps the values in registers, and gives the bits of the formulas' own kernels. It
/// takes its planes from a KernelCall's `more`. Null where there are too few registers, and
/// without AVX2.
SlabKernel machine_code_for(const Arithmetic& arithmetic);
/// The code itself, for vectors of 32 or 64 bytes. Empty where there are too few registers.
std::vector<uint8_t> assemble(const Arithmetic& arithmetic, int vector_bytes);

}  // namespace spool::detail::kernels::cpu
