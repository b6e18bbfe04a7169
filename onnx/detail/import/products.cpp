// Matrix products.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

Action gemm(Binding& node) {
  const double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  const bool turns_a = node.flag("transA"), turns_b = node.flag("transB");
  return [=](const Arguments& in) {
    require_rank("A", in[0], 2, 2);
    require_rank("B", in[1], 2, 2);
    const Tensor a = turns_a ? transpose(in[0], 0, 1) : in[0], b = in[1], c = in[2];
    const bool is_layer = turns_b && alpha == 1 && beta == 1 && is_floating(a.dtype());
    if (is_layer && (!c.defined() || c.shape() == Shape{b.size(0)})) return linear(a, b, c);
    Tensor y = matmul(a, turns_b ? transpose(b, 0, 1) : b);
    const DType dtype = y.dtype();
    if (alpha != 1) y = alpha * y;
    if (c.defined() && beta != 0) y = y + broadcast_to(beta == 1 ? c : beta * c, y.shape());
    return cast(y, dtype);
  };
}

Action einsum_rule(Binding& node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  return [=](const Arguments& in) { return cast(einsum(equation, in.all()), in.dtype(0)); };
}

// logdet is NaN where the determinant is negative, and a negated first row turns that round.
Tensor determinant(const Tensor& a) {
  const Tensor sign = cast(where(isnan(logdet(a.detach())), -1, 1), a.dtype());
  const Tensor is_first = to(expand_dims(equal(arange(a.size(-2)), 0), 1), a.device());
  return sign * exp(logdet(a * where(is_first, expand_dims(expand_dims(sign, -1), -1), 1)));
}

}  // namespace

Entries product_entries() {
  return {
      unary("Det", determinant),
      {"Einsum", {1, many}, einsum_rule},
      {"Gemm", {2, 3}, gemm},
      {"MatMul", {2}, plain([](const Arguments& in) { return matmul(in[0], in[1]); })},
  };
}

}  // namespace spool::detail::onnx::importing
