#include <spool/autograd/detail/accumulate.h>
#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/engine.h>

namespace spool {

void Tensor::backward() const { backward({}); }

void Tensor::backward(const BackwardOptions& options) const {
  if (!detail::listening()) return detail::Pass("backward", *this, options).run_through();
  const auto work = [](const Inputs& in, bool create_graph, bool retain_graph) {
    detail::TensorList deposits;
    detail::Pass("backward", in[0], {in[1], create_graph, retain_graph}).run_through(&deposits);
    return deposits;
  };
  const GradMode mode(true);  // whatever it is, the call is about the tape
  const Inputs deposits =
      detail::as_one_call({*this, options.seed}, work, options.create_graph, options.retain_graph);
  const GradMode sums(options.create_graph);
  detail::deposit_all(deposits);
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
  if (!detail::listening()) return detail::gradients_of(y, {inputs}, options);
  const auto work = [](Inputs in, bool create_graph, bool retain_graph) {
    const Tensor seed = std::move(in.back()), of = std::move(in[in.size() - 2]);
    in.resize(in.size() - 2);
    return Inputs(detail::gradients_of(of, {in}, {seed, create_graph, retain_graph}));
  };
  Inputs all = inputs;
  all.append(std::array{y, options.seed});
  const GradMode mode(true);
  return detail::as_one_call(all, work, options.create_graph, options.retain_graph);
}

}  // namespace spool
