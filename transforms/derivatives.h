#pragma once

#include <spool/autograd/inputs.h>

#include <concepts>
#include <vector>

namespace spool {

// Derivatives of a function at a point. The inputs need not require a gradient, each counts as
// independent of the others, and no grad() is touched.

struct DerivativeOptions {
  bool create_graph = false;  ///< leaves the results on the tape, to be differentiated in turn
};

/// f's value, and one tensor for each input.
struct ValueAndGradients {
  Tensor value;
  std::vector<Tensor> gradients;
};

/// f's value, and one tensor of its shape.
struct ValueAndTangent {
  Tensor value;
  Tensor tangent;
};

/// The vector, of f's shape, times the Jacobian.
ValueAndGradients vjp(const Function& f, const Inputs& inputs, const Tensor& vector,
                      DerivativeOptions options = {});

/// The Jacobian times the tangents, one of each input's shape. It takes two backward passes, so f
/// must be differentiable twice.
ValueAndTangent jvp(const Function& f, const Inputs& inputs, const Inputs& tangents,
                    DerivativeOptions options = {});

/// The Hessian of an f with one element, times the vectors, one of each input's shape.
ValueAndGradients hvp(const Function& f, const Inputs& inputs, const Inputs& vectors,
                      DerivativeOptions options = {});

/// For each input, a tensor with f's axes and then the input's. The backward passes for f's
/// elements are batched, as by vmap().
std::vector<Tensor> jacobian(const Function& f, const Inputs& inputs,
                             DerivativeOptions options = {});

/// For an f with one element. Block [i][j] has input i's axes and then input j's.
std::vector<std::vector<Tensor>> hessian(const Function& f, const Inputs& inputs,
                                         DerivativeOptions options = {});

/// The same two for a function of one tensor, such as a module.
Tensor jacobian(auto&& f, const std::same_as<Tensor> auto& x, DerivativeOptions options = {}) {
  return jacobian([&](const Inputs& in) { return f(in[0]); }, Inputs{x}, options)[0];
}

Tensor hessian(auto&& f, const std::same_as<Tensor> auto& x, DerivativeOptions options = {}) {
  return hessian([&](const Inputs& in) { return f(in[0]); }, Inputs{x}, options)[0][0];
}

}  // namespace spool
