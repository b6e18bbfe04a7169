#include <spool/autograd/detail/casting.h>
#include <spool/autograd/detail/listener.h>
#include <spool/autograd/operator.h>
#include <spool/core/kernels/primitives/copy.h>

namespace spool::detail {
namespace {

class Cast final : public Operator {
 public:
  explicit Cast(DType to) : to_(to) {}

  std::string_view name() const override { return "Cast"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    from_ = in[0].dtype();
    return Tensor(kernels::cast(in[0].array(), to_), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override {
    return {from_ == to_ ? grad : record_cast(grad, from_)};
  }

 private:
  DType to_;
  DType from_ = DType::f32;
};

}  // namespace

[[gnu::noinline]] Tensor record_cast(const Tensor& x, DType dtype) {
  return perform<Cast>({x}, dtype);
}

TensorList run_in_float32(Ref<Node> node, const Inputs& inputs) {
  DType result = DType::boolean;
  Inputs wide = inputs;
  for (Tensor& input : wide) {
    if (!input.defined()) continue;
    if (is_16_bit(input.dtype()) || input.rank() > 0) result = promote(result, input.dtype());
    if (is_16_bit(input.dtype())) input = record_cast(input, DType::f32);
  }
  TensorList outputs = run(std::move(node), wide);
  for (Tensor& output : outputs) {
    if (is_16_bit(result) && output.dtype() == DType::f32) output = record_cast(output, result);
  }
  return outputs;
}

}  // namespace spool::detail
