#include <spool/ops/detail/elementwise.h>

namespace spool {
namespace {

class Clone final : public Operator {
 public:
  std::string_view name() const override { return "Clone"; }
  Tensor forward(Inputs in) override { return Tensor(kernels::clone(in[0].array()), in[0].lod()); }
  Gradients backward(const Tensor& grad) override { return {grad}; }
};

class Contiguous final : public Operator {
 public:
  std::string_view name() const override { return "Contiguous"; }
  Tensor forward(Inputs in) override { return Tensor(kernels::pack(in[0].array()), in[0].lod()); }
  Gradients backward(const Tensor& grad) override { return {grad}; }
};

class Cast final : public Operator {
 public:
  explicit Cast(DType to) : to_(to) {}

  std::string_view name() const override { return "Cast"; }

  Tensor forward(Inputs in) override {
    from_ = in[0].dtype();
    return Tensor(kernels::cast(in[0].array(), to_), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override { return {cast(grad, from_)}; }

 private:
  DType to_;
  DType from_ = DType::f32;
};

}  // namespace

Tensor clone(const Tensor& x) { return record<Clone>({x}); }

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : record<Contiguous>({x}); }

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : record<Cast>({x}, dtype);
}

detail::Entries detail::copy_ops() {
  // Narrowing would drown a numeric derivative in rounding, so the sample casts only upwards.
  const auto widen = [](const Tensor& x) { return record<Cast>({x}, DType::f64); };
  const auto repack = [](const Tensor& x) { return record<Contiguous>({x}); };
  return {
      {"Cast", "dx = cast(g, x.dtype())", unary_samples(+widen)},
      {"Clone", "dx = g", unary_samples(clone)},
      {"Contiguous", "dx = g", unary_samples(+repack)},
  };
}

}  // namespace spool
