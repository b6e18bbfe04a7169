// The formula table, read with the graph's tensors for its type, writes ONNX's nodes.
#include <spool/onnx/detail/export/forms.h>

#include <limits>

namespace spool::detail::exporting {
namespace {
namespace words {

using kernels::Formula;
using kernels::gelu_cubic;
using kernels::gelu_linear;
using In = const Term&;

constexpr double infinity = std::numeric_limits<double>::infinity();

// The table's numbers take their graph and their dtype from this.
thread_local const Term* first_input = nullptr;

template <class V>
V splat(double value) {
  return beside(*first_input, value);
}

Term operator==(In a, In b) { return is_equal(a, b); }
Term operator<=(In a, In b) { return typed(node("LessOrEqual", {a, b}), DType::boolean); }
Term choose(const Term& holds, In a, In b) { return choice(holds, a, b); }
Term only_where(const Term& holds, In x) { return choice(holds, x, 0); }
Term zero_where(const Term& holds, In x) { return choice(holds, 0, x); }
Term mul_add(In a, In b, In c) { return a * b + c; }
Term neg_mul_add(In a, In b, In c) { return c - a * b; }

// clang-format off
template <class = Term> Term negate(In x) { return node("Neg", {x}); }
template <class = Term> Term abs(In x) { return node("Abs", {x}); }
template <class = Term> Term floor(In x) { return node("Floor", {x}); }
template <class = Term> Term ceil(In x) { return node("Ceil", {x}); }
template <class = Term> Term round(In x) { return node("Round", {x}); }
template <class = Term> Term exp(In x) { return node("Exp", {x}); }
template <class = Term> Term expm1(In x) { return node("Tanh", {x * 0.5}) * (exp(x) + 1); }
template <class = Term> Term log(In x) { return node("Log", {x}); }
template <class = Term> Term log2(In x) { return log(x) / std::numbers::ln2; }
template <class = Term> Term log10(In x) { return log(x) / std::numbers::ln10; }
template <class = Term> Term sqrt(In x) { return node("Sqrt", {x}); }
template <class = Term> Term sin(In x) { return node("Sin", {x}); }
template <class = Term> Term cos(In x) { return node("Cos", {x}); }
template <class = Term> Term asin(In x) { return node("Asin", {x}); }
template <class = Term> Term acos(In x) { return node("Acos", {x}); }
template <class = Term> Term atan(In x) { return node("Atan", {x}); }
template <class = Term> Term tanh(In x) { return node("Tanh", {x}); }
template <class = Term> Term erf(In x) { return node("Erf", {x}); }
template <class = Term> Term sigmoid(In x) { return node("Sigmoid", {x}); }
template <class = Term> Term pow(In a, In b) { return node("Pow", {a, b}); }
template <class = Term> Term fmod(In a, In b) { return node("Mod", {a, b}, {{"fmod", 1}}); }
template <class = Term> Term maximum(In a, In b) { return node("Max", {a, b}); }
template <class = Term> Term minimum(In a, In b) { return node("Min", {a, b}); }
// clang-format on

// The quotient undoes the rounding of 1 + x.
template <class = Term>
Term log1p(In x) {
  const Term sum = x + 1;
  const Term plain = log(sum);
  return choice(is_equal(sum, 1), x, choice(x > 1, plain, plain * x / (sum - 1)));
}

// This tells -0 from 0.
Term is_negative(In x) { return x + 1 / x < 0; }

Term copy_sign(In size, In sign) { return choice(is_negative(sign), negate(abs(size)), abs(size)); }

template <class = Term>
Term atan2(In y, In x) {
  return atan(choice(is_equal(y, 0), y, y / x)) +
         only_where(is_negative(x), copy_sign(splat<Term>(std::numbers::pi), y));
}

auto normal(In x) {
  struct Normal {
    Term cdf, density;
  };
  return Normal{(erf(x / std::numbers::sqrt2) + 1) * 0.5,
                exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2)};
}

#define SPOOL_FORMULA_TABLE
#include <spool/core/kernels/primitives/formula.h>

template <Formula Name, auto Function, size_t... I>
Term write_entry(Entry<Name, Function> /*entry*/, std::index_sequence<I...> /*indices*/,
                 const std::vector<Part>& inputs) {
  return Function(std::get<Term>(inputs.at(I).value)...);
}

}  // namespace words
}  // namespace

Term by_formula(kernels::Formula formula, const std::vector<Part>& inputs) {
  words::first_input = &std::get<Term>(inputs.at(0).value);
  return words::visit_formula<Term>(
      formula, [&]<class E>(E entry) { return write_entry(entry, typename E::Indices(), inputs); });
}

}  // namespace spool::detail::exporting
