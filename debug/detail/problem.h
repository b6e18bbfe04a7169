#pragma once

#include <spool/autograd/inputs.h>
#include <spool/core/random.h>

#include <functional>
#include <string>
#include <vector>

namespace spool::detail {

/// A function whose gradient is in question, and the point at which to ask.
struct Problem {
  struct Input {
    Tensor value;  ///< off the tape
    bool checked;
    std::string label;
    std::string name = {};
  };

  /// Copies of `values`, widened to float64 if `widen`. Those that require a gradient are checked.
  Problem(std::function<TensorList(const Inputs&)> function, const Inputs& values, bool widen);

  /// The function at other values, with the same random numbers on every call.
  TensorList evaluate(const Inputs& at) const;

  Inputs values() const;
  /// The values, with the checked ones as fresh leaves that require a gradient.
  Inputs leaves() const;

  /// The same problem a small random step away, which is off any kink.
  Problem nudged(Generator& generator) const;

  /// The problem of the next order: the gradients, as a function of the inputs and of the outputs'
  /// gradients.
  Problem differentiated(Generator& generator) const;

  std::function<TensorList(const Inputs&)> function;
  std::vector<Input> inputs;
  RandomState random = current_generator().state();
  double hidden_size = 0;         ///< of values on the way, whose rounding the outputs carry
  bool single_precision = false;  ///< some of the arithmetic is float32
};

/// Random weights for the outputs: never near 0, and 0 on elements that are not finite.
TensorList draw_seeds(const TensorList& outputs, Generator& generator);

/// The gradient of the outputs' weighted sum by each of `leaves`: zeros where there is no path.
TensorList pull_back(const TensorList& outputs, const TensorList& seeds, const Inputs& leaves,
                     bool create_graph);

}  // namespace spool::detail
