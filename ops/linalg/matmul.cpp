#include <spool/autograd/detail/reuse.h>
#include <spool/core/kernels/primitives/matmul.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/linalg/matmul.h>

namespace spool {
namespace {

using detail::lod_if;

Tensor transposed(const Tensor& matrices) { return transpose(matrices, -1, -2); }

// [..., n] as [rows, n].
Shape as_rows(const Shape& shape) { return {shape.without_axis(-1).numel(), shape[-1]}; }

// A weight's gradient: the outer products of a's and b's rows, summed over all the leading axes in
// one product. That of a weight with several uses is added to the others' as it is made.
Tensor sum_outer(size_t input, const Tensor& a, const Tensor& b) {
  if (a.rank() != 2)
    return sum_outer(input, reshape(a, as_rows(a.shape())), reshape(b, as_rows(b.shape())));
  if (is_grad_enabled()) return matmul(transposed(a), b);
  const Array left = a.array().transpose(0, 1);
  Tensor total = detail::take_total(input);
  if (!total.defined()) return Tensor(kernels::matmul(left, b.array()));
  kernels::add_matmul(total.array(), left, b.array());
  return total;
}

class MatMul final : public BroadcastOperator {
 public:
  std::string_view name() const override { return "MatMul"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor& a = in[0];
    const Tensor& b = in[1];
    weight_dtype_ = b.dtype();
    save(needs_grad(1) ? a : Tensor());
    save(needs_grad(0) ? b : Tensor());
    Array product = kernels::matmul(a.array(), b.array());
    // The rows of a plain matrix on the right are summed over, not kept.
    Lod lod = detail::broadcast_lod("matmul", b.rank() > 2 ? in : Inputs{a}, product.shape());
    return Tensor(std::move(product), std::move(lod));
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor a = saved(0);
    const Tensor b = saved(1);
    const Tensor da = unbroadcast(0, [&] { return matmul(grad, transposed(b)); });
    if (needs_grad(1) && input_shape(1).rank() == 2) {
      report_reduction(1, grad.shape().with_size(-2, a.size(-1)));
      return {da, cast(sum_outer(1, a, grad), weight_dtype_)};
    }
    return {da, unbroadcast(1, [&] { return matmul(transposed(a), grad); })};
  }

 private:
  DType weight_dtype_ = DType::f32;
};

class Linear final : public BroadcastOperator {
 public:
  std::string_view name() const override { return "Linear"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const Tensor& weight = in[1];
    has_bias_ = in.size() == 3;
    weight_dtype_ = weight.dtype();
    if (x.rank() == 0 || weight.rank() != 2 || x.size(-1) != weight.size(1)) {
      throw ShapeError(
          "linear: the input {} and the weight {} do not fit: they must be [..., in] and [out, in]",
          x.shape(), weight.shape());
    }
    if (has_bias_ && in[2].shape() != Shape{weight.size(0)}) {
      throw ShapeError("linear: the bias is {}, but the weight {} needs [{}]", in[2].shape(),
                       weight.shape(), weight.size(0));
    }
    save(needs_grad(1) ? x : Tensor());
    save(needs_grad(0) ? weight : Tensor());

    const Shape shape = x.shape().with_size(-1, weight.size(0));
    const Array y(as_rows(shape), x.dtype(), x.device());
    const auto bias = has_bias_ ? std::optional(kernels::contiguous(in[2].array())) : std::nullopt;
    kernels::matmul_into(y, kernels::reshape(x.array(), as_rows(x.shape())),
                         weight.array().transpose(0, 1), bias ? &*bias : nullptr);
    return Tensor(kernels::reshape(y, shape), lod_if(x.rank() > 1, x));
  }

  Gradients backward(const Tensor& grad) override {
    Gradients grads = {
        needs_grad(0) ? matmul(grad, saved(1)) : Tensor(),
        needs_grad(1) ? cast(sum_outer(1, grad, saved(0)), weight_dtype_) : Tensor()};
    if (has_bias_) grads.push_back(unbroadcast(2, grad));
    return grads;
  }

 private:
  bool has_bias_ = false;
  DType weight_dtype_ = DType::f32;
};

// The second input is read as it lies if it is a 16-bit matrix, and the others then in float32.
template <class Product>
Tensor record_product(std::string_view op, Inputs in) {
  DType dtype = DType::boolean;
  for (const Tensor& x : in) dtype = promote(dtype, x.dtype());
  if (!detail::is_16_bit(in[1].dtype()) || in[1].rank() != 2 || dtype == DType::f64)
    return perform<Product>(detail::promote_all(op, in));
  for (Tensor& x : in) {
    detail::check_reaches(op, x, in[1]);
    if (&x != &in[1]) x = to(cast(x, DType::f32), in[1].device());
  }
  return cast(perform<Product>(in), dtype);
}

void check_product(const Shape& a, const Shape& b) {
  if (a.rank() == 0 || b.rank() == 0) {
    throw ShapeError("matmul: shapes {} and {} must each have an axis. To scale, use *.", a, b);
  }
  const int64_t inner = b.rank() == 1 ? b[0] : b[-2];
  if (a[-1] != inner) {
    throw ShapeError("matmul: shapes {} and {} do not multiply: the inner sizes are {} and {}", a,
                     b, a[-1], inner);
  }
  for (int axis = -3; axis >= -std::min(a.rank(), b.rank()); --axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      throw ShapeError(
          "matmul: the leading axes of {} and {} do not broadcast: axis {} has sizes {} and {}", a,
          b, axis, a[axis], b[axis]);
    }
  }
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  for (const Tensor* x : {&a, &b}) detail::require_defined("matmul", *x);
  check_product(a.shape(), b.shape());
  if (a.rank() == 1 && b.rank() == 1) detail::paired_lod("matmul", a.lod(), b.lod());
  if (b.rank() == 1) return as_result(squeeze(matmul(a, expand_dims(b, 1)), -1));
  if (a.rank() == 1) return as_result(squeeze(matmul(expand_dims(a, 0), b), -2));
  return record_product<MatMul>("matmul", {a, b});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const auto is_ready = [&](const Tensor& each) {
    return detail::is_ready(&each) && each.dtype() == x.dtype();
  };
  if (is_ready(x) && is_ready(weight) && (!bias.defined() || is_ready(bias)))
    return perform<Linear>(detail::Lent{&x, &weight, bias.defined() ? &bias : nullptr}.inputs);
  for (const Tensor* each : {&x, &weight}) detail::require_defined("linear", *each);
  if (!is_floating(x.dtype()) && !(bias.defined() && is_floating(bias.dtype())))
    detail::require_floating("linear", weight);
  return record_product<Linear>("linear",
                                bias.defined() ? Inputs{x, weight, bias} : Inputs{x, weight});
}

detail::Entries detail::matmul_ops() {
  const auto unbiased = [](const Tensor& x, const Tensor& weight) { return linear(x, weight); };
  return {
      {"Linear",
       "dx = g @ w, dw = g^T @ x, db = sum_to(g, b)",
       {{linear, {{2, 3, 4}, {5, 4}, {5}}},
        {unbiased, {{4}, {2, 4}}},
        {linear, {{0, 4}, {2, 4}, {2}}}}},
      {"MatMul",
       "da = sum_to(g @ b^T, a), db = sum_to(a^T @ g, b)",
       {{matmul, {{3, 4}, {4, 2}}},
        {matmul, {{2, 1, 3, 2}, {3, 2, 2}}},
        {matmul, {{2, 3, 4}, {4}}},
        {matmul, {{4}, {2, 4, 3}}},
        {matmul, {{2, 0}, {0, 3}}}}},
  };
}

}  // namespace spool
