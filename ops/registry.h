#pragma once

#include <spool/autograd/inputs.h>

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

/// A call that records an Operator, and the inputs to try it on.
struct Sample {
  /// Where the inputs' values are drawn from.
  struct Range {
    double low, high;
  };

  /// `function` takes Inputs, or one, two or three tensors: one for each of `input_shapes`.
  template <class Callable>
  Sample(Callable function, std::vector<Shape> input_shapes, Range input_range = {-2, 2})
      : call(adapt(std::move(function))), shapes(std::move(input_shapes)), range(input_range) {}

  /// Random leaves of these shapes that require gradients.
  std::vector<Tensor> draw(DType dtype = DType::f64) const;

  Function call;
  std::vector<Shape> shapes;
  Range range;

 private:
  template <class Callable>
  static Function adapt(Callable function) {
    if constexpr (std::invocable<Callable, Tensor>) {
      return [function](const Inputs& in) { return function(in[0]); };
    } else if constexpr (std::invocable<Callable, Tensor, Tensor>) {
      return [function](const Inputs& in) { return function(in[0], in[1]); };
    } else if constexpr (std::invocable<Callable, Tensor, Tensor, Tensor>) {
      return [function](const Inputs& in) { return function(in[0], in[1], in[2]); };
    } else {
      return function;
    }
  }
};

/// What the registry knows of an Operator. The tests and the tools are driven by it.
struct OpEntry {
  std::string name;  ///< as Operator::name() gives it
  std::string rule;  ///< the gradient in one line, with g for the output's gradient
  std::vector<Sample> samples;
};

/// The built-in Operators and those that register_op added, sorted by name.
std::vector<OpEntry> registered_ops();
/// By name, in which case and underscores do not matter: "log_softmax" finds LogSoftmax.
std::optional<OpEntry> find_op(std::string_view name);
/// The same, but a name that is not there throws a ValueError with the nearest ones.
OpEntry get_op(std::string_view name);

/// Refuses an entry without a name or a sample, and a name that is taken.
void register_op(OpEntry entry);

}  // namespace spool
