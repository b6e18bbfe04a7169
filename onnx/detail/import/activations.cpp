// Activations, softmax and dropout.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

Entry with_alpha(std::string_view op, float missing, Tensor (*function)(const Tensor&, double)) {
  const auto rule = [=](Binding& node) -> Action {
    const double alpha = node.real("alpha", missing);
    return [=](const Arguments& in) { return function(in[0], alpha); };
  };
  return {op, {1}, rule};
}

Action gelu_rule(Binding& node) {
  const bool is_exact = node.choice("approximate", {"none", "tanh"}) == "none";
  return [=](const Arguments& in) { return is_exact ? gelu(in[0]) : gelu_tanh(in[0]); };
}

Action hard_sigmoid(Binding& node) {
  const double alpha = node.real("alpha", 0.2F), beta = node.real("beta", 0.5F);
  return [=](const Arguments& in) { return clamp(alpha * in[0] + beta, 0, 1); };
}

Action parametric_relu(Binding& node) {
  node.require_opset(7);
  return [](const Arguments& in) { return where(in[0] > 0, in[0], in[0] * in[1]); };
}

Action selu(Binding& node) {
  const double alpha = node.real("alpha", 1.6732632F), gamma = node.real("gamma", 1.050701F);
  return [=](const Arguments& in) { return gamma * elu(in[0], alpha); };
}

Action shrink(Binding& node) {
  const double bias = node.real("bias", 0), bound = node.real("lambd", 0.5F);
  return [=](const Arguments& in) {
    const Tensor x = in[0];
    return cast(where(x < -bound, x + bias, where(x > bound, x - bias, 0)), x.dtype());
  };
}

Tensor hardmax(const Tensor& x, int axis) {
  return cast(equal(along(arange(x.size(axis)), axis, x), argmax(x, axis, true)), x.dtype());
}

// Before opset 13, these work on all the axes from `axis` on, as one.
Entry over_axis(std::string_view op, Tensor (*function)(const Tensor&, int)) {
  const auto rule = [=](Binding& node) -> Action {
    const bool flattens = node.opset() < 13;
    return [=, axis = node.axis(flattens ? 1 : -1)](const Arguments& in) {
      const Tensor x = in[0];
      if (!flattens || resolve_axis(op, axis, x.rank()) == x.rank() - 1) return function(x, axis);
      return reshape(function(flatten(x, axis), -1), x.shape());
    };
  };
  return {op, {1}, rule};
}

Action dropout_rule(Binding& node) {
  node.require_opset(7);
  node.setting(1, "ratio", 12);
  node.mark(Use::setting, {2});
  node.draws = node.has_input(2);
  if (!node.draws) node.pass_over("seed");
  const bool gives_mask = node.has_output(1), mask_is_boolean = node.opset() >= 10;
  return [=](const Arguments& in) -> Results {
    const Tensor x = in[0];
    const bool is_on = in.number(2).to<bool>() && in.mode().is_training;
    const auto ratio = in.number(1, 0.5).to<double>();
    if (!gives_mask) return dropout(x, ratio, is_on);
    const Tensor factors = dropout(ones_like(x), ratio, is_on);
    return {x * factors, cast(factors, mask_is_boolean ? DType::boolean : x.dtype())};
  };
}

}  // namespace

Entries activation_entries() {
  return {
      with_alpha("Celu", 1,
                 [](const Tensor& x, double alpha) {
                   return where(x > 0, x, alpha * expm1(clamp_max(x, 0) / alpha));
                 }),
      {"Dropout", {1, 3, 2}, dropout_rule, "`seed`, where it may draw"},
      with_alpha("Elu", 1, elu),
      {"Gelu", {1}, gelu_rule},
      {"HardSigmoid", {1}, hard_sigmoid},
      unary("HardSwish", hardswish),
      over_axis("Hardmax", hardmax),
      with_alpha("LeakyRelu", 0.01F, leaky_relu),
      over_axis("LogSoftmax", log_softmax),
      unary("Mish", [](const Tensor& x) { return x * tanh(softplus(x)); }),
      {"PRelu", {2}, parametric_relu},
      unary("Relu", relu),
      {"Selu", {1}, selu},
      {"Shrink", {1}, shrink},
      unary("Sigmoid", sigmoid),
      over_axis("Softmax", softmax),
      unary("Softplus", softplus),
      unary("Softsign", [](const Tensor& x) { return x / (1 + abs(x)); }),
      with_alpha("Swish", 1, [](const Tensor& x, double alpha) { return x * sigmoid(alpha * x); }),
      unary("Tanh", tanh),
      with_alpha("ThresholdedRelu", 1,
                 [](const Tensor& x, double alpha) { return where(x > alpha, x, 0); }),
  };
}

}  // namespace spool::detail::onnx::importing
