#include <spool/core/base/error.h>
#include <spool/core/kernels/primitives/terms.h>

#include <array>
#include <deque>
#include <limits>
#include <utility>

namespace spool::detail::kernels {
namespace {
namespace spelling {

// The formula table, read with this for its type, spells itself out.
struct Value {
  const Term* term;
};

[[gnu::noinline]] Value add_term(std::string_view word,
                                 std::initializer_list<const Term*> arguments, double number = 0) {
  static std::deque<Term> all;
  return {&all.emplace_back(Term{word, arguments, number})};
}

Value call(std::string_view word, auto... arguments) { return add_term(word, {arguments.term...}); }

Value operator+(Value a, Value b) { return call("+", a, b); }
Value operator-(Value a, Value b) { return call("-", a, b); }
Value operator*(Value a, Value b) { return call("*", a, b); }
Value operator/(Value a, Value b) { return call("/", a, b); }
Value operator>(Value a, Value b) { return call(">", a, b); }
Value operator<=(Value a, Value b) { return call("<=", a, b); }
Value operator==(Value a, Value b) { return call("==", a, b); }

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class V>
V splat(double value) {
  return add_term("number", {}, value);
}

// clang-format off
template <class V> V negate(V x) { return call("negate", x); }
template <class V> V abs(V x) { return call("fabs", x); }
template <class V> V floor(V x) { return call("floor", x); }
template <class V> V ceil(V x) { return call("ceil", x); }
template <class V> V round(V x) { return call("rint", x); }
template <class V> V exp(V x) { return call("exp", x); }
template <class V> V expm1(V x) { return call("expm1", x); }
template <class V> V log(V x) { return call("log", x); }
template <class V> V log1p(V x) { return call("log1p", x); }
template <class V> V sqrt(V x) { return call("sqrt", x); }
template <class V> V sin(V x) { return call("sin", x); }
template <class V> V cos(V x) { return call("cos", x); }
template <class V> V log2(V x) { return call("log2", x); }
template <class V> V log10(V x) { return call("log10", x); }
template <class V> V asin(V x) { return call("asin", x); }
template <class V> V acos(V x) { return call("acos", x); }
template <class V> V atan(V x) { return call("atan", x); }
template <class V> V tanh(V x) { return call("tanh", x); }
template <class V> V erf(V x) { return call("erf", x); }
template <class V> V erfc(V x) { return call("erfc", x); }
template <class V> V lgamma(V x) { return call("lgamma", x); }
template <class V> V sigmoid(V x) { return call("sigmoid", x); }
template <class V> V pow(V a, V b) { return call("power", a, b); }
template <class V> V atan2(V a, V b) { return call("atan2", a, b); }
template <class V> V fmod(V a, V b) { return call("fmod", a, b); }
template <class V> V maximum(V a, V b) { return call("maximum", a, b); }
template <class V> V minimum(V a, V b) { return call("minimum", a, b); }
template <class V> V copy_sign(V a, V b) { return call("copysign", a, b); }
// clang-format on

Value mul_add(Value a, Value b, Value c) { return call("fma", a, b, c); }
Value neg_mul_add(Value a, Value b, Value c) { return mul_add(negate(a), b, c); }

Value choose(Value holds, Value a, Value b) { return call("?", holds, a, b); }
Value only_where(Value holds, Value x) { return choose(holds, x, splat<Value>(0)); }
Value zero_where(Value holds, Value x) { return choose(holds, splat<Value>(0), x); }

auto normal(Value x) {
  struct Normal {
    Value cdf, density;
  };
  return Normal{call("normal_cdf", x), call("normal_density", x)};
}

#define SPOOL_FORMULA_TABLE
#include <spool/core/kernels/primitives/formula.h>

template <Formula Name, auto Function, size_t... I>
Terms spell(Entry<Name, Function> /*entry*/, std::index_sequence<I...> /*inputs*/) {
  return {Function(add_term("input", {}, I)...).term, sizeof...(I)};
}

// What the table lacks: formulas for any dtype, and those on integers.
Terms spell_plain(Formula formula) {
  const Value a = add_term("input", {}, 0), b = add_term("input", {}, 1),
              c = add_term("input", {}, 2);
  const Value zero = splat<Value>(0), sign = (a > zero) - (zero > a);
  const auto of = [](size_t inputs, Value result) { return Terms{result.term, inputs}; };
  switch (formula) {
    case Formula::equal: return of(2, a == b);
    case Formula::not_equal: return of(2, call("!=", a, b));
    case Formula::less: return of(2, b > a);
    case Formula::less_equal: return of(2, a <= b);
    case Formula::where: return of(3, choose(call("!=", c, zero), a, b));
    case Formula::floor:
    case Formula::ceil:
    case Formula::round: return of(1, a);
    case Formula::negate: return of(1, call("minus", zero, a));
    case Formula::abs: return of(1, call("times", a, sign));
    case Formula::sign: return of(1, sign);
    case Formula::relu: return of(1, maximum(a, zero));
    case Formula::add: return of(2, call("plus", a, b));
    case Formula::subtract: return of(2, call("minus", a, b));
    case Formula::multiply: return of(2, call("times", a, b));
    case Formula::add_product: return of(3, call("plus", a, call("times", b, c)));
    case Formula::pow: return of(2, pow(a, b));
    case Formula::maximum: return of(2, maximum(a, b));
    case Formula::minimum: return of(2, minimum(a, b));
    case Formula::floor_divide: return of(2, call("floored_quotient", a, b));
    case Formula::remainder:
      return of(2, call("minus", a, call("times", call("floored_quotient", a, b), b)));
    case Formula::clamp: return of(3, minimum(maximum(a, b), c));
    default: return {};
  }
}

// For each formula: on integers, and on floating numbers.
[[gnu::cold]] auto spell_all() {
  std::array<std::array<Terms, 2>, static_cast<size_t>(Formula::where) + 1> all{};
  for (size_t i = 0; i < all.size(); ++i) {
    const auto formula = static_cast<Formula>(i);
    all[i].fill(spell_plain(formula));
    if (is_in_table(formula))
      all[i][1] = visit_formula<Value>(
          formula, []<class E>(E entry) { return spell(entry, typename E::Indices()); });
  }
  return all;
}

}  // namespace spelling
}  // namespace

Terms terms_of(Formula formula, DType dtype) {
  static const auto all = spelling::spell_all();
  const Terms terms = all.at(static_cast<size_t>(formula)).at(is_floating(dtype) ? 1 : 0);
  if (!terms.result) refuse_as_not_floating(dtype);
  return terms;
}

}  // namespace spool::detail::kernels
