#pragma once

#include <spool/core/dtype.h>
#include <spool/core/kernels/primitives/formula.h>
#include <spool/core/small_vector.h>

#include <string_view>

namespace spool::detail::kernels {

/// A part of a formula, for those that print it or make machine code of it.
struct Term {
  /// "input" or "number"; one of C's operators, with "?" for a choice and "negate" for a sign; or a
  /// function, such as "exp", "fma" or "sigmoid".
  std::string_view word;
  SmallVector<const Term*, 3> arguments;
  double number = 0;  ///< its value, or an input's place

  bool is_zero() const { return word == "number" && number == 0; }
};

struct Terms {
  const Term* result;
  size_t inputs;
};

/// Integers are computed in 64 bits, where "plus", "minus" and "times" wrap around. Refuses a
/// formula that does not take the dtype.
Terms terms_of(Formula formula, DType dtype = DType::f32);

}  // namespace spool::detail::kernels
