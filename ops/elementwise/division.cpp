// Division with a remainder.
#include <spool/ops/detail/pairwise.h>

namespace spool {
namespace {

struct FloorDivide final : BroadcastOperator {
  std::string_view name() const override { return "FloorDivide"; }

  Tensor forward(Inputs in) override {
    return detail::combine("floor_divide", Formula::floor_divide, in);
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor flat = zeros_like(grad);
    return {unbroadcast(0, flat), unbroadcast(1, flat)};
  }
};

// y = a - b * floor_divide(a, b)
struct Remainder final : BroadcastOperator {
  std::string_view name() const override { return "Remainder"; }

  Tensor forward(Inputs in) override {
    save_constant(needs_grad(1) ? floor_divide(in[0], in[1]) : Tensor());
    return detail::combine("remainder", Formula::remainder, in);
  }

  Gradients backward(const Tensor& grad) override {
    return {unbroadcast(0, grad), needs_grad(1) ? -unbroadcast(1, grad, saved(0)) : Tensor()};
  }
};

template <class Op>
Tensor divide_whole(std::string_view op, std::string_view by_zero, const Operand& a,
                    const Operand& b) {
  return detail::choose(op, a, b, [&](const Inputs& in) {
    if (in[0].dtype() == DType::boolean)
      throw DTypeError("{}: both operands are bool. Cast one.", op);
    if (is_integer(in[1].dtype())) detail::refuse_any(equal(in[1], 0), by_zero);
    return perform<Op>(in);
  });
}

}  // namespace

Tensor floor_divide(const Operand& a, const Operand& b) {
  return divide_whole<FloorDivide>("floor_divide", "floor_divide: an integer divisor is 0", a, b);
}

Tensor operator%(const Operand& a, const Operand& b) {
  return divide_whole<Remainder>("remainder", "remainder: an integer divisor is 0", a, b);
}

detail::Entries detail::division_ops() {
  return {
      {"FloorDivide", "dx = 0", binary_samples(floor_divide, {0.5, 3})},
      {"Remainder", "da = sum_to(g, a), db = -sum_to(g * floor_divide(a, b), b)",
       binary_samples(spool::operator%, {0.5, 3})},
  };
}

}  // namespace spool
