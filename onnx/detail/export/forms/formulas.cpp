// The formula table's Terms, as ONNX's nodes.
#include <spool/core/kernels/primitives/terms.h>
#include <spool/onnx/detail/export/forms.h>

namespace spool::detail::exporting {
namespace {

// The words that are one node.
const std::map<std::string_view, std::string_view> plain_words = {
    {"+", "Add"},      {"-", "Sub"},       {"*", "Mul"},       {"/", "Div"},
    {"negate", "Neg"}, {"fabs", "Abs"},    {"floor", "Floor"}, {"ceil", "Ceil"},
    {"rint", "Round"}, {"exp", "Exp"},     {"log", "Log"},     {"sqrt", "Sqrt"},
    {"sin", "Sin"},    {"cos", "Cos"},     {"asin", "Asin"},   {"acos", "Acos"},
    {"atan", "Atan"},  {"tanh", "Tanh"},   {"erf", "Erf"},     {"sigmoid", "Sigmoid"},
    {"power", "Pow"},  {"maximum", "Max"}, {"minimum", "Min"}};

// This tells -0 from 0.
Term has_minus(const Term& x) { return x + 1 / x < 0; }

Term with_sign(const Term& x, const Term& sign) {
  const Term size = node("Abs", {x});
  return choice(has_minus(sign), node("Neg", {size}), size);
}

Term of_one(std::string_view word, const Term& x) {
  if (word == "expm1") return node("Tanh", {x * 0.5}) * (node("Exp", {x}) + 1);
  if (word == "log2") return node("Log", {x}) / std::numbers::ln2;
  if (word == "log10") return node("Log", {x}) / std::numbers::ln10;
  if (word == "normal_cdf") return (node("Erf", {x / std::numbers::sqrt2}) + 1) * 0.5;
  if (word == "normal_density")
    return node("Exp", {x * x * -0.5}) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  if (word != "log1p") throw ValueError("the function {} has no ONNX form", word);
  const Term sum = x + 1, plain = node("Log", {sum});  // the quotient undoes the sum's rounding
  return choice(is_equal(sum, 1), x, choice(x > 1, plain, plain * x / (sum - 1)));
}

Term of_several(std::string_view word, const std::vector<Term>& in) {
  const Term &a = in[0], &b = in[1];
  if (word == "?") return choice(a, b, in[2]);
  if (word == "fma") return a * b + in[2];
  if (word == ">") return a > b;
  if (word == "==") return is_equal(a, b);
  if (word == "<=") return typed(node("LessOrEqual", {a, b}), DType::boolean);
  if (word == "fmod") return node("Mod", {a, b}, {{"fmod", 1}});
  if (word == "copysign") return with_sign(a, b);
  if (word != "atan2") throw ValueError("the function {} has no ONNX form", word);
  return node("Atan", {choice(is_equal(a, 0), a, a / b)}) +
         choice(has_minus(b), with_sign(beside(a, std::numbers::pi), a), 0);
}

// The Builder adds the same node once, however often a term is reached.
Term written(const kernels::Term& term, const std::vector<Part>& inputs) {
  if (term.word == "input")
    return std::get<Term>(inputs.at(static_cast<size_t>(term.number)).value);
  if (term.word == "number") return beside(std::get<Term>(inputs.at(0).value), term.number);
  std::vector<Term> in;
  for (const kernels::Term* argument : term.arguments) in.push_back(written(*argument, inputs));
  if (const auto plain = plain_words.find(term.word); plain != plain_words.end())
    return node(plain->second, std::vector<Part>(in.begin(), in.end()));
  return in.size() == 1 ? of_one(term.word, in[0]) : of_several(term.word, in);
}

}  // namespace

Term by_formula(kernels::Formula formula, const std::vector<Part>& inputs) {
  return written(*kernels::terms_of(formula).result, inputs);
}

}  // namespace spool::detail::exporting
