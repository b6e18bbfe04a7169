#pragma once

#include <spool/core/kernels/primitives/formula.h>
#include <spool/core/kernels/primitives/reduce.h>

#include <optional>
#include <string>

namespace spool::detail::kernels::gpu {

/// One kernel, with all that is fixed when it is compiled. Sizes and strides are not.
struct Variant {
  std::string_view file;    ///< in text/
  std::string_view kernel;  ///< in that file
  DType type;               ///< of the inputs
  DType result = type;
  std::optional<Formula> formula = {};  ///< of a map; without one it copies
  Reducer reducer = Reducer::sum;
  int rank = 0;                            ///< the axes that a Grid has room for
  bool is_huge = false;                    ///< some count does not fit into 31 bits
  std::string parameters = {}, body = {};  ///< of a fused group, each on one line

  auto operator<=>(const Variant&) const = default;
};

/// The whole program, in what CUDA C++ and OpenCL C have in common.
std::string print_source(const Variant& variant, bool has_float64);

/// The result over no elements, as a literal.
std::string print_identity(Reducer reducer, DType dtype);

/// The type in which a kernel computes on elements of `dtype`: that, or int64 for an integer,
/// and for the bits of a 16-bit number.
constexpr DType arithmetic_type(DType dtype) {
  return is_floating(dtype) && !is_16_bit(dtype) ? dtype : DType::i64;
}

}  // namespace spool::detail::kernels::gpu
