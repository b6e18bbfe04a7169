#include <spool/nn/linear.h>
#include <spool/ops/binary.h>
#include <spool/ops/matmul.h>
#include <spool/ops/random.h>

#include <cmath>

namespace spool::nn {

Linear::Linear(int64_t in, int64_t out, LinearOptions options) {
  if (in < 0 || out < 0)
    throw ShapeError("Linear: the sizes {} and {} must not be negative", in, out);
  const double bound = in > 0 ? 1 / std::sqrt(in) : 0;
  weight = parameter("weight", (2 * rand({out, in}) - 1) * bound);
  if (options.bias) bias = parameter("bias", (2 * rand({out}) - 1) * bound);
}

Tensor Linear::forward(const Tensor& x) {
  require_not_moved();
  return linear(x, value_of(weight), value_of(bias));
}

}  // namespace spool::nn
