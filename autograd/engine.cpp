#include <spool/autograd/detail/pass.h>
#include <spool/autograd/engine.h>

namespace spool {

void Tensor::backward() const { backward({}); }

void Tensor::backward(const BackwardOptions& options) const {
  detail::Pass pass("backward", *this, options);
  pass.run_through();
}

std::vector<Tensor> grad(const Tensor& y, const Inputs& inputs, const BackwardOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) {
      throw TapeError(
          "grad: input {} does not require a gradient. Call set_requires_grad() on it "
          "before y is computed.",
          i);
    }
  }
  if (inputs.empty()) throw ValueError("grad: the list of inputs is empty");
  return detail::gradients_of(y, {inputs}, options);
}

}  // namespace spool
