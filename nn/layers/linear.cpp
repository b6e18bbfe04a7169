#include <spool/nn/layers/linear.h>
#include <spool/ops/binary.h>
#include <spool/ops/random/random.h>

#include <cmath>

namespace spool::nn {

Linear::Linear(int64_t in, int64_t out, LinearOptions options)
    : inputs_first_(options.inputs_first) {
  if (in < 0 || out < 0)
    throw ShapeError("Linear: the sizes {} and {} must not be negative", in, out);
  const double bound = in > 0 ? 1 / std::sqrt(in) : 0;
  const auto make = [&](const char* name, const Shape& shape) {
    return parameter(name, shape, [&] { return (2 * rand(shape) - 1) * bound; });
  };
  weight = make("weight", inputs_first_ ? Shape{in, out} : Shape{out, in});
  if (options.bias) bias = make("bias", {out});
}

Tensor Linear::forward(const Tensor& x) {
  require_not_moved();
  return project_with(x, weight, bias, inputs_first_);
}

}  // namespace spool::nn
