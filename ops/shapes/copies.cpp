#include <spool/autograd/detail/casting.h>
#include <spool/ops/detail/elementwise.h>

namespace spool {
namespace {

class Clone final : public Operator {
 public:
  std::string_view name() const override { return "Clone"; }
  bool takes_16_bits() const override { return true; }
  Tensor forward(Inputs in) override { return Tensor(kernels::clone(in[0].array()), in[0].lod()); }
  Gradients backward(const Tensor& grad) override { return {grad}; }
};

class Contiguous final : public Operator {
 public:
  std::string_view name() const override { return "Contiguous"; }
  bool takes_16_bits() const override { return true; }
  Tensor forward(Inputs in) override { return Tensor(kernels::pack(in[0].array()), in[0].lod()); }
  Gradients backward(const Tensor& grad) override { return {grad}; }
};

}  // namespace

Tensor clone(const Tensor& x) { return perform<Clone>({x}); }

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : perform<Contiguous>({x}); }

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : detail::record_cast(x, dtype);
}

detail::Entries detail::copy_ops() {
  // Narrowing would drown a numeric derivative in rounding, so the sample casts only upwards.
  const auto widen = [](const Tensor& x) { return detail::record_cast(x, DType::f64); };
  const auto repack = [](const Tensor& x) { return perform<Contiguous>({x}); };
  return {
      {"Cast", "dx = cast(g, x.dtype())", unary_samples(+widen)},
      {"Clone", "dx = g", unary_samples(clone)},
      {"Contiguous", "dx = g", unary_samples(+repack)},
  };
}

}  // namespace spool
