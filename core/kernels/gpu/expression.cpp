#include <spool/core/base/error.h>
#include <spool/core/kernels/gpu/expression.h>
#include <spool/core/kernels/primitives/terms.h>

#include <fmt/ranges.h>

#include <cmath>
#include <vector>

namespace spool::detail::kernels::gpu {
namespace {

std::string print_term(const Term& term) {
  std::vector<std::string> x;
  for (const Term* argument : term.arguments) x.push_back(print_term(*argument));
  if (term.word == "input") return fmt::format("x{}", term.number);
  if (term.word == "number") {
    if (std::isinf(term.number)) return term.number > 0 ? "(A)INFINITY" : "-(A)INFINITY";
    return fmt::format("(A){}", term.number);
  }
  if (term.word == "negate") return fmt::format("-({})", x[0]);
  if (term.word == "?") return fmt::format("({} ? {} : {})", x[0], x[1], x[2]);
  if (term.word.size() <= 2) return fmt::format("({} {} {})", x[0], term.word, x[1]);
  return fmt::format("{}({})", term.word, fmt::join(x, ", "));
}

// What the table lacks: formulas for any dtype, and those on integers, which wrap around.
PrintedFormula print_plain(Formula formula, DType dtype) {
  switch (formula) {
    case Formula::equal: return {"x0 == x1", 2};
    case Formula::not_equal: return {"x0 != x1", 2};
    case Formula::less: return {"x0 < x1", 2};
    case Formula::less_equal: return {"x0 <= x1", 2};
    case Formula::where: return {"x2 != 0 ? x0 : x1", 3};
    case Formula::floor:
    case Formula::ceil:
    case Formula::round: return {"x0", 1};
    case Formula::negate: return {"minus(0, x0)", 1};
    case Formula::abs: return {"times(x0, (x0 > 0) - (x0 < 0))", 1};
    case Formula::sign: return {"(x0 > 0) - (x0 < 0)", 1};
    case Formula::relu: return {"maximum(x0, 0)", 1};
    case Formula::add: return {"plus(x0, x1)", 2};
    case Formula::subtract: return {"minus(x0, x1)", 2};
    case Formula::multiply: return {"times(x0, x1)", 2};
    case Formula::add_product: return {"plus(x0, times(x1, x2))", 3};
    case Formula::pow: return {"power(x0, x1)", 2};
    case Formula::maximum: return {"maximum(x0, x1)", 2};
    case Formula::minimum: return {"minimum(x0, x1)", 2};
    case Formula::floor_divide: return {"floored_quotient(x0, x1)", 2};
    case Formula::remainder: return {"minus(x0, times(floored_quotient(x0, x1), x1))", 2};
    case Formula::clamp: return {"minimum(maximum(x0, x1), x2)", 3};
    default: refuse_as_not_floating(dtype);
  }
}

}  // namespace

PrintedFormula print_formula(Formula formula, DType dtype) {
  if (!is_floating(dtype) || !is_in_table(formula)) return print_plain(formula, dtype);
  const auto [result, inputs] = terms_of(formula);
  return {print_term(*result), inputs};
}

}  // namespace spool::detail::kernels::gpu
