#include <spool/core/kernels/primitives/generate.h>
#include <spool/core/random.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/layers/dropout.h>

namespace spool {
namespace {

class Dropout final : public Operator {
 public:
  explicit Dropout(double p) : p_(p) {}

  std::string_view name() const override { return "Dropout"; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const auto drawn = kernels::DropoutFactors::at(current_generator().advance(1), p_);
    const Tensor factors(kernels::dropout_factors(drawn, x.shape(), x.dtype(), x.device()));
    save_constant(factors);
    return x * factors;
  }

  Gradients backward(const Tensor& grad) override { return {grad * saved(0)}; }

 private:
  double p_;
};

}  // namespace

double detail::checked_dropout(std::string_view op, double p) {
  if (p >= 0 && p <= 1) return p;
  throw ValueError("{}: the dropout probability is {}; it must be in 0 .. 1", op, p);
}

Tensor dropout(const Tensor& x, double p, bool training) {
  detail::require_floating("dropout", x);
  if (detail::checked_dropout("dropout", p) == 0 || !training) return x;
  return perform<Dropout>({x}, p);
}

Tensor dropout2d(const Tensor& images, double p, bool training) {
  detail::require_floating("dropout2d", images);
  if (images.rank() != 4) {
    throw ShapeError("dropout2d: the images are {}, not [batch, channels, height, width]",
                     images.shape());
  }
  if (detail::checked_dropout("dropout2d", p) == 0 || !training) return images;
  const UseDevice here(images.device());
  return images * dropout(ones({images.size(0), images.size(1), 1, 1}, images.dtype()), p);
}

detail::Entries detail::dropout_ops() {
  const auto dropped = [](const Tensor& x) { return dropout(x, 0.3); };
  return {{"Dropout",
           "dx = g / (1 - p) where x was kept, and 0 elsewhere",
           {{dropped, {{3, 7}}}, {dropped, {Shape()}}, {dropped, {{2, 0}}}}}};
}

}  // namespace spool
