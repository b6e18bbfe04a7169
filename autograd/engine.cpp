#include <spool/autograd/detail/pass.h>
#include <spool/autograd/engine.h>

namespace spool {

void Tensor::backward() const { backward({}); }

void Tensor::backward(const BackwardOptions& options) const {
  detail::Pass pass("backward", *this, options);
  while (pass.advance()) {
  }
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
  detail::Pass pass("grad", y, options, &inputs);
  while (pass.advance()) {
  }
  std::vector<Tensor> grads;
  grads.reserve(inputs.size());
  for (const Tensor& input : inputs) grads.push_back(pass.gradient_of(input));
  return grads;
}

Stepper::Stepper(const Tensor& y, const BackwardOptions& options)
    : pass_(std::make_unique<detail::Pass>("Stepper", y, options)) {}

Stepper::Stepper(Stepper&& other) noexcept = default;
Stepper& Stepper::operator=(Stepper&& other) noexcept = default;
Stepper::~Stepper() = default;

std::optional<Step> Stepper::next() {
  Step step;
  if (!pass_ || !pass_->advance(&step)) return std::nullopt;
  return step;
}

size_t Stepper::remaining() const { return pass_ ? pass_->remaining().size() : 0; }

}  // namespace spool
