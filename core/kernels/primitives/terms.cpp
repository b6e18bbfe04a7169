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

[[gnu::cold]] std::array<Terms, table_size> spell_all() {
  std::array<Terms, table_size> all{};
  for (size_t i = 0; i < table_size; ++i) {
    all[i] = visit_formula<Value>(static_cast<Formula>(i), []<class E>(E entry) {
      return spell(entry, typename E::Indices());
    });
  }
  return all;
}

}  // namespace spelling
}  // namespace

Terms terms_of(Formula formula) {
  static const std::array all = spelling::spell_all();
  return all.at(static_cast<size_t>(formula));
}

}  // namespace spool::detail::kernels
