#include <spool/onnx/detail/export/forms.h>

namespace spool::detail::exporting {
namespace {

using kernels::Formula;

Term operand(Call& call, size_t input) { return numeric(call.in(input, call.dtype())); }

template <class Write>
Form unary(Form::Ops ops, Write formula) {
  return {std::move(ops), [=](Call& call) { return formula(operand(call, 0)); }};
}

template <class Write>
Form binary(Form::Ops ops, Write formula) {
  return {std::move(ops), [=](Call& call) { return formula(operand(call, 0), operand(call, 1)); }};
}

// spool's op has ONNX's name and meaning.
Term namesake(Call& call) { return node(call.op(), operands(call)); }

// With the sign of the divisor.
Term remainder_of(const Term& a, const Term& b) {
  if (!is_floating(a.dtype)) return node("Mod", {a, b});
  const Term rest = node("Mod", {a, b}, {{"fmod", 1}});
  return choice(node("Sign", {rest}) * b < 0, rest + b, rest);
}

Term floored_quotient(const Term& a, const Term& b) {
  const Term quotient = (a - remainder_of(a, b)) / b;
  return is_floating(a.dtype) ? choice(is_equal(b, 0), a / b, node("Round", {quotient})) : quotient;
}

Term clamped(Call& call) {
  const Term x = operand(call, 0);
  return node("Min", {node("Max", {x, call.number(0, x.dtype)}), call.number(1, x.dtype)});
}

Term huber_of(Call& call) {
  const Term error = call.inputs() == 1 ? operand(call, 0) : operand(call, 0) - operand(call, 1);
  return by_formula(Formula::huber, {error, call.number(0, error.dtype)});
}

Form from_table(std::string_view op, Formula formula) {
  return {{op}, [=](Call& call) { return by_formula(formula, operands(call)); }};
}

Form comparison(std::string_view op, std::string_view onnx_op, bool is_negated = false) {
  return {{op}, [=](Call& call) {
            const DType common = promote(call.in(0).dtype, call.in(1).dtype);
            const Term answer =
                typed(node(onnx_op, {numeric(call.in(0, common)), numeric(call.in(1, common))}),
                      DType::boolean);
            return is_negated ? node("Not", {answer}) : answer;
          }};
}

Form logic(std::string_view op, std::string_view onnx_op) {
  return {{op}, [=](Call& call) {
            return node(onnx_op, {call.in(0, DType::boolean), call.in(1, DType::boolean)});
          }};
}

}  // namespace

std::vector<Form> elementwise_forms() {
  using X = const Term&;
  return {
      {{"Cast", "Transfer", "Clone", "Contiguous", "Detach", "WithLod"},
       [](Call& call) { return call.in(0); }},
      {{"Neg",   "Abs",   "Sign",  "Exp",     "Log",      "Sqrt", "Erf",  "Sin",
        "Cos",   "Tan",   "Asin",  "Acos",    "Atan",     "Sinh", "Cosh", "Tanh",
        "Asinh", "Acosh", "Atanh", "Sigmoid", "Softplus", "Add",  "Sub",  "Pow"},
       namesake},
      {{"Floor", "Ceil", "Round"},
       [](Call& call) { return is_floating(call.dtype()) ? namesake(call) : call.in(0); }},

      unary({"Relu"},
            [](X x) { return is_floating(x.dtype) ? node("Relu", {x}) : node("Max", {x, 0}); }),
      unary({"Hardsigmoid"}, [](X x) { return node("HardSigmoid", {x}, {{"alpha", 1.0F / 6}}); }),
      unary({"Hardswish"}, [](X x) { return node("HardSwish", {x}); }),
      {{"LeakyRelu", "Elu"},
       [](Call& call) { return node(call.op(), {operand(call, 0)}, {{"alpha", call.real(0)}}); }},
      from_table("Prelu", Formula::leaky_relu),
      from_table("TanhGradient", Formula::tanh_backward),

      {{"Accumulate"},
       [](Call& call) {
         return call.inputs() == 1 ? call.in(0) : call.in(0) + call.in(1, call.dtype());
       }},
      binary({"Maximum", "ClampMin"}, [](X a, X b) { return node("Max", {a, b}); }),
      binary({"Minimum", "ClampMax"}, [](X a, X b) { return node("Min", {a, b}); }),
      from_table("Atan2", Formula::atan2),
      binary({"Remainder"}, remainder_of),
      binary({"FloorDivide"}, floored_quotient),
      from_table("LogAddExp", Formula::logaddexp),
      {{"Clamp"}, clamped},
      {{"Huber"}, huber_of},
      from_table("Lerp", Formula::lerp),
      {{"Where"},
       [](Call& call) {
         return choice(call.in(0, DType::boolean), operand(call, 1), operand(call, 2));
       }},

      comparison("less", "Less"),
      comparison("greater", "Greater"),
      comparison("less_equal", "LessOrEqual"),
      comparison("greater_equal", "GreaterOrEqual"),
      comparison("equal", "Equal"),
      comparison("not_equal", "Equal", true),
      logic("logical_and", "And"),
      logic("logical_or", "Or"),
      logic("logical_xor", "Xor"),
  };
}

}  // namespace spool::detail::exporting
