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

}  // namespace

PrintedFormula print_formula(Formula formula, DType dtype) {
  const auto [result, inputs] = terms_of(formula, dtype);
  return {print_term(*result), inputs};
}

}  // namespace spool::detail::kernels::gpu
