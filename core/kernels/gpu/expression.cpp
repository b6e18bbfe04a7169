#include <spool/core/base/error.h>
#include <spool/core/kernels/gpu/expression.h>

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace spool::detail::kernels::gpu {
namespace {
namespace words {

// The formula table, read with this for its type, prints itself.
struct Text {
  std::string text;
};

Text call(std::string_view function, const auto&... arguments) {
  return {fmt::format("{}({})", function, fmt::join(std::array{arguments.text...}, ", "))};
}

Text infix(const Text& a, std::string_view symbol, const Text& b) {
  return {fmt::format("({} {} {})", a.text, symbol, b.text)};
}

Text operator+(const Text& a, const Text& b) { return infix(a, "+", b); }
Text operator-(const Text& a, const Text& b) { return infix(a, "-", b); }
Text operator*(const Text& a, const Text& b) { return infix(a, "*", b); }
Text operator/(const Text& a, const Text& b) { return infix(a, "/", b); }
Text operator>(const Text& a, const Text& b) { return infix(a, ">", b); }
Text operator<=(const Text& a, const Text& b) { return infix(a, "<=", b); }
Text operator==(const Text& a, const Text& b) { return infix(a, "==", b); }

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class V>
V splat(double value) {
  if (std::isinf(value)) return {value > 0 ? "(A)INFINITY" : "-(A)INFINITY"};
  return {fmt::format("(A){}", value)};
}

// clang-format off
template <class V> V negate(const V& x) { return call("-", x); }
template <class V> V abs(const V& x) { return call("fabs", x); }
template <class V> V floor(const V& x) { return call("floor", x); }
template <class V> V ceil(const V& x) { return call("ceil", x); }
template <class V> V round(const V& x) { return call("rint", x); }
template <class V> V exp(const V& x) { return call("exp", x); }
template <class V> V expm1(const V& x) { return call("expm1", x); }
template <class V> V log(const V& x) { return call("log", x); }
template <class V> V log1p(const V& x) { return call("log1p", x); }
template <class V> V sqrt(const V& x) { return call("sqrt", x); }
template <class V> V sin(const V& x) { return call("sin", x); }
template <class V> V cos(const V& x) { return call("cos", x); }
template <class V> V log2(const V& x) { return call("log2", x); }
template <class V> V log10(const V& x) { return call("log10", x); }
template <class V> V asin(const V& x) { return call("asin", x); }
template <class V> V acos(const V& x) { return call("acos", x); }
template <class V> V atan(const V& x) { return call("atan", x); }
template <class V> V tanh(const V& x) { return call("tanh", x); }
template <class V> V erf(const V& x) { return call("erf", x); }
template <class V> V sigmoid(const V& x) { return call("sigmoid", x); }
template <class V> V pow(const V& a, const V& b) { return call("power", a, b); }
template <class V> V atan2(const V& a, const V& b) { return call("atan2", a, b); }
template <class V> V fmod(const V& a, const V& b) { return call("fmod", a, b); }
template <class V> V maximum(const V& a, const V& b) { return call("maximum", a, b); }
template <class V> V minimum(const V& a, const V& b) { return call("minimum", a, b); }
template <class V> V copy_sign(const V& a, const V& b) { return call("copysign", a, b); }
// clang-format on

Text mul_add(const Text& a, const Text& b, const Text& c) { return call("fma", a, b, c); }
Text neg_mul_add(const Text& a, const Text& b, const Text& c) { return mul_add(negate(a), b, c); }

Text choose(const Text& holds, const Text& a, const Text& b) {
  return {fmt::format("({} ? {} : {})", holds.text, a.text, b.text)};
}
Text only_where(const Text& holds, const Text& x) { return choose(holds, x, splat<Text>(0)); }
Text zero_where(const Text& holds, const Text& x) { return choose(holds, splat<Text>(0), x); }

auto normal(const Text& x) {
  struct Normal {
    Text cdf, density;
  };
  return Normal{call("normal_cdf", x), call("normal_density", x)};
}

#define SPOOL_FORMULA_TABLE
#include <spool/core/kernels/primitives/formula.h>

template <Formula Name, auto Function, size_t... I>
PrintedFormula print_entry(Entry<Name, Function> /*entry*/, std::index_sequence<I...> /*inputs*/) {
  return {Function(Text{fmt::format("x{}", I)}...).text, sizeof...(I)};
}

}  // namespace words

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
  return words::visit_formula<words::Text>(
      formula, []<class E>(E entry) { return print_entry(entry, typename E::Indices()); });
}

}  // namespace spool::detail::kernels::gpu
