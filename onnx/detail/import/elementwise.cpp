// Arithmetic, comparisons, logic and casts.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

using Pairwise = Tensor (*)(const Operand&, const Operand&);

Entry pairwise(std::string_view op, Pairwise function) {
  return {op, {2}, plain([=](const Arguments& in) { return function(in[0], in[1]); })};
}

Entry logical(std::string_view op, Tensor (*function)(const Tensor&, const Tensor&)) {
  return {op, {2}, plain([=](const Arguments& in) { return function(in[0], in[1]); })};
}

Tensor fold(const Arguments& in, Pairwise function) {
  Tensor y = in[0];
  for (size_t i = 1; i < in.size(); ++i) y = function(y, in[i]);
  return y;
}

Entry folding(std::string_view op, Pairwise function) {
  return {op, {1, many}, plain([=](const Arguments& in) { return fold(in, function); })};
}

// What a division that rounds towards zero leaves. It has the sign of a.
Tensor truncated_remainder(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::u8) return a % b;
  return a % where(a < 0, -abs(b), abs(b));
}

Results divide(const Arguments& in) {
  const Tensor a = in[0], b = in[1];
  return is_floating(a.dtype()) ? a / b : floor_divide(a - truncated_remainder(a, b), b);
}

Action modulo(Binding& node) {
  return [truncates = node.flag("fmod")](const Arguments& in) {
    return truncates ? truncated_remainder(in[0], in[1]) : in[0] % in[1];
  };
}

// The result has the base's dtype. Exporters write a square or a cube as a power, which is slow.
Action power(Binding& node) {
  const bool is_fixed = node.has_input(1) && node.inputs[1].is_scalar_constant;
  if (is_fixed) node.mark(Use::setting, {1});
  return [=](const Arguments& in) {
    const Tensor x = in[0];
    const double exponent = is_fixed ? in.number(1).to<double>() : NAN;
    if (exponent == 2) return square(x);
    if (exponent == 3) return square(x) * x;
    const bool is_mixed = !is_floating(x.dtype()) && is_floating(in.dtype(1));
    return cast(pow(is_mixed ? cast(x, DType::f64) : x, in[1]), x.dtype());
  };
}

Action clip(Binding& node) {
  node.was_attribute(1, "min", 11);
  node.was_attribute(2, "max", 11);
  return [](const Arguments& in) {
    const Tensor x = in.has(1) ? clamp_min(in[0], in[1]) : in[0];
    return in.has(2) ? clamp_max(x, in[2]) : x;
  };
}

Action is_infinite(Binding& node) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  return [=](const Arguments& in) { return isinf(in[0]) & where(in[0] > 0, positive, negative); };
}

void pass_over_float8_settings(Binding& node) {
  node.pass_over("saturate");
  node.pass_over("round_mode");
}

Action cast_to(Binding& node) {
  pass_over_float8_settings(node);
  node.require("to");
  return [dtype = node.dtype("to")](const Arguments& in) {
    return cast(in[0], in.mode().dtype_for(*dtype));
  };
}

Action cast_like(Binding& node) {
  pass_over_float8_settings(node);
  node.mark(Use::form, {1});
  return [](const Arguments& in) { return cast(in[0], in.mode().dtype_for(in.dtype(1))); };
}

}  // namespace

Entries elementwise_entries() {
  return {
      unary("Abs", abs),
      unary("Acos", acos),
      unary("Acosh", acosh),
      pairwise("Add", spool::operator+),
      logical("And", logical_and),
      unary("Asin", asin),
      unary("Asinh", asinh),
      unary("Atan", atan),
      unary("Atanh", atanh),
      {"Cast", {1}, cast_to, "a type that is none of spool's dtypes"},
      {"CastLike", {2}, cast_like},
      unary("Ceil", ceil),
      {"Clip", {1, 3}, clip},
      unary("Cos", cos),
      unary("Cosh", cosh),
      {"Div", {2}, plain(divide)},
      pairwise("Equal", equal),
      unary("Erf", [](const Tensor& x) { return cast(erf(x), x.dtype()); }),
      unary("Exp", exp),
      unary("Floor", floor),
      pairwise("Greater", spool::operator>),
      pairwise("GreaterOrEqual", spool::operator>=),
      {"IsInf", {1}, is_infinite},
      unary("IsNaN", isnan),
      pairwise("Less", spool::operator<),
      pairwise("LessOrEqual", spool::operator<=),
      unary("Log", log),
      folding("Max", maximum),
      {"Mean", {1, many}, plain([](const Arguments& in) {
         return fold(in, spool::operator+) / in.size();
       })},
      folding("Min", minimum),
      {"Mod", {2}, modulo},
      pairwise("Mul", spool::operator*),
      unary("Neg", spool::operator-),
      unary("Not", logical_not),
      logical("Or", logical_or),
      {"Pow", {2}, power},
      unary("Reciprocal", [](const Tensor& x) { return 1 / x; }),
      unary("Round", round),
      unary("Sign", sign),
      unary("Sin", sin),
      unary("Sinh", sinh),
      unary("Sqrt", sqrt),
      pairwise("Sub", spool::operator-),
      folding("Sum", spool::operator+),
      unary("Tan", tan),
      {"Where", {3}, plain([](const Arguments& in) { return where(in[0], in[1], in[2]); })},
      logical("Xor", logical_xor),
  };
}

}  // namespace spool::detail::onnx::importing
