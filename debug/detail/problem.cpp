#include <spool/autograd/engine.h>
#include <spool/autograd/guards.h>
#include <spool/autograd/state.h>
#include <spool/debug/detail/problem.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/ops.h>

#include <fmt/format.h>

namespace spool::detail {

Problem::Problem(std::function<TensorList(const Inputs&)> function_to_check, const Inputs& values,
                 bool widen)
    : function(std::move(function_to_check)) {
  for (const Tensor& value : values) {
    const DType dtype =
        widen && is_floating(value.dtype()) ? widest_on(value.device()) : value.dtype();
    const std::string name = value.name().empty() ? "" : fmt::format(" {:?}", value.name());
    inputs.push_back({clone(cast(value.detach(), dtype)), value.requires_grad(),
                      fmt::format("input {}{} {}", inputs.size(), name, value.shape()),
                      value.name()});
    single_precision |= value.requires_grad() && dtype == DType::f32;
  }
}

TensorList Problem::evaluate(const Inputs& at) const {
  Generator generator(random);
  const UseGenerator same_numbers(generator);
  const Replaying again;
  const EnableGrad recording;  // the function may take gradients of its own
  TensorList outputs;
  Inputs own = at;  // the function may write to those that need no gradient
  for (Tensor& x : own) {
    if (!x.requires_grad()) x = clone(x).set_name(x.name());
  }
  for (const Tensor& output : function(own)) {
    if (is_floating(output.dtype())) outputs.push_back(output);
  }
  return outputs;
}

Inputs Problem::values() const {
  Inputs result;
  for (const Input& input : inputs) result.push_back(input.value);
  return result;
}

Inputs Problem::leaves() const {
  Inputs result;
  for (const Input& input : inputs) {
    result.push_back(input.checked ? input.value.detach().set_requires_grad().set_name(input.name)
                                   : input.value);
  }
  return result;
}

// No sign changes, and zeros move up, so that the step stays inside the usual domains.
Problem Problem::nudged(Generator& generator) const {
  const UseGenerator own_stream(generator);
  const double size = single_precision ? 5e-2 : 1e-3;
  Problem result = *this;
  for (Input& input : result.inputs) {
    if (!input.checked) continue;
    const Tensor step = (0.25 + rand_like(input.value)) * size;
    input.value = where(equal(input.value, 0), step, input.value * (1 - step));
  }
  return result;
}

Problem Problem::differentiated(Generator& generator) const {
  Problem result = *this;
  const size_t count = inputs.size();
  for (const Tensor& seed : draw_seeds(evaluate(leaves()), generator)) {
    result.inputs.push_back({seed, true, fmt::format("the incoming gradient {}", seed.shape())});
  }
  result.function = [lower = *this, count](const Inputs& all) {
    Inputs at;
    TensorList seeds;
    for (size_t i = 0; i < all.size(); ++i) (i < count ? at : seeds).push_back(all[i]);
    return pull_back(lower.evaluate(at), seeds, at, true);
  };
  return result;
}

TensorList draw_seeds(const TensorList& outputs, Generator& generator) {
  const UseGenerator own_stream(generator);
  TensorList seeds;
  for (const Tensor& output : outputs) {
    const Tensor noise = randn_like(output);
    seeds.push_back(where(isfinite(output), (noise + sign(noise)) / 2, 0));
  }
  return seeds;
}

TensorList pull_back(const TensorList& outputs, const TensorList& seeds, const Inputs& leaves,
                     bool create_graph) {
  const EnableGrad recording;
  Tensor total = to_tensor(0, DType::f32);
  for (size_t i = 0; i < outputs.size(); ++i) {
    total = total + sum(where(isfinite(outputs[i]), outputs[i], 0) * seeds[i]);
  }

  Inputs wanted;
  for (const Tensor& leaf : leaves) {
    if (leaf.requires_grad()) wanted.push_back(leaf);
  }
  std::vector<Tensor> found;
  if (total.requires_grad() && !wanted.empty()) {
    // The function may lean on a graph from outside, which its next call needs again.
    found = grad(total, wanted, {.create_graph = create_graph, .retain_graph = true});
  }

  TensorList grads;
  auto next = found.begin();
  for (const Tensor& leaf : leaves)
    grads.push_back(leaf.requires_grad() && next != found.end() ? *next++ : zeros_like(leaf));
  return grads;
}

}  // namespace spool::detail
