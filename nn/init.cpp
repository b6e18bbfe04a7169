#include <spool/nn/detail/options.h>
#include <spool/nn/init.h>
#include <spool/ops/binary.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/elementwise/unary.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/random/random.h>
#include <spool/ops/random/sampling.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/reducing/sorting.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/views.h>

#include <cmath>
#include <numbers>

namespace spool::nn::init {
namespace {

Tensor overwritten(Tensor tensor, const Tensor& values) {
  tensor.assign(values);
  return tensor;
}

void require_init_rank(std::string_view op, const Tensor& tensor, int least, int most = max_rank) {
  if (tensor.rank() >= least && tensor.rank() <= most) return;
  throw ShapeError("{}: the tensor is {}, but it must have {} {} axes", op, tensor.shape(),
                   least == most ? "exactly" : "at least", least);
}

// At least 1, so that an empty weight divides nothing by zero.
double fan_of(std::string_view op, const Tensor& weight, Fan mode) {
  detail::require_floating(op, weight);
  require_init_rank(op, weight, 2);
  const int64_t fan = weight.shape().without_axis(mode == Fan::in ? 0 : 1).numel();
  return static_cast<double>(std::max<int64_t>(fan, 1));
}

double xavier_stddev(std::string_view op, const Tensor& weight, double gain) {
  detail::check_option(op, "gain", gain);
  return gain * std::sqrt(2 / (fan_of(op, weight, Fan::in) + fan_of(op, weight, Fan::out)));
}

double kaiming_stddev(std::string_view op, const Tensor& weight, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.slope) /
         std::sqrt(fan_of(op, weight, options.mode));
}

Tensor uniform_with_stddev(const Tensor& weight, double stddev) {
  return uniform(weight, -std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev);
}

// Standard normal numbers within low .. high, by rejection. Where few normal numbers would land
// there, the candidates are uniform instead, and are kept in proportion to the density.
Tensor truncated_standard_normal(const Shape& shape, double low, double high) {
  using std::numbers::sqrt2;
  const bool likely = std::erf(high / sqrt2) - std::erf(low / sqrt2) > 0.6;
  const double peak = std::clamp(0.0, low, high);
  const double reach = std::hypot(peak, 9);  // beyond it, the density is under 1e-17 of the peak's
  Tensor result = full(shape, NAN, DType::f64);
  while (any(isnan(result)).item<bool>()) {
    const Tensor z =
        likely ? randn(shape, DType::f64)
               : spool::uniform(std::max(low, -reach), std::min(high, reach), shape, DType::f64);
    const Tensor kept = likely ? logical_and(z >= low, z <= high)
                               : rand_like(z) < exp((peak - z) * (peak / 2 + z / 2));
    result = where(kept, z, result);
  }
  return result;
}

// Gram-Schmidt on normal rows makes every orientation equally likely.
Tensor orthonormal_rows(int64_t rows, int64_t columns) {
  Tensor basis = randn({rows, columns}, DType::f64);
  for (int64_t i = 0; i < rows; ++i) {
    const Tensor earlier = slice(basis, 0, 0, i);
    Tensor row = select(basis, 0, i);
    // The second pass takes out what rounding left of the earlier rows.
    for (int pass = 0; pass < 2; ++pass) row -= matmul(matmul(earlier, row), earlier);
    row /= norm(row);
  }
  return basis;
}

}  // namespace

Tensor constant(Tensor tensor, Scalar value) {
  tensor.assign(value);
  return tensor;
}

Tensor zeros(Tensor tensor) { return constant(std::move(tensor), 0); }

Tensor ones(Tensor tensor) { return constant(std::move(tensor), 1); }

Tensor eye(Tensor matrix) {
  require_init_rank("init::eye", matrix, 2, 2);
  return overwritten(matrix, spool::eye(matrix.size(0), matrix.size(1)));
}

Tensor dirac(Tensor weight, int64_t groups) {
  require_init_rank("init::dirac", weight, 3);
  if (groups < 1 || weight.size(0) % groups != 0) {
    throw ValueError("init::dirac: the {} output channels of {} do not split into {} groups",
                     weight.size(0), weight.shape(), groups);
  }
  if (zeros(weight).numel() == 0) return weight;
  Tensor center = weight.detach();
  while (center.rank() > 2) center = select(center, -1, center.size(-1) / 2);
  const int64_t size = weight.size(0) / groups;
  for (int64_t group = 0; group < groups; ++group)
    eye(slice(center, 0, group * size, (group + 1) * size));
  return weight;
}

Tensor uniform(Tensor tensor, double low, double high) {
  const UseDevice here(tensor.device());
  return overwritten(tensor, spool::uniform(low, high, tensor.shape(), tensor.dtype()));
}

Tensor normal(Tensor tensor, double mean, double stddev) {
  const UseDevice here(tensor.device());
  return overwritten(tensor, spool::normal(mean, stddev, tensor.shape(), tensor.dtype()));
}

Tensor trunc_normal(Tensor tensor, double mean, double stddev, double low, double high) {
  detail::require_floating("init::trunc_normal", tensor);
  const double first = (low - mean) / stddev;
  const double last = (high - mean) / stddev;
  // Further out than this, float64 could no longer tell the likely values apart.
  constexpr double farthest = 1e6;
  if (!(stddev > 0 && first < last && first < farthest && last > -farthest)) {
    throw ValueError("init::trunc_normal: a mean of {} and a stddev of {} put nothing in {} .. {}",
                     mean, stddev, low, high);
  }
  const UseDevice on_cpu{Device()};  // which always has float64
  const Tensor z = truncated_standard_normal(tensor.shape(), first, last);
  return overwritten(tensor, clamp(mean + stddev * z, low, high));
}

Tensor orthogonal(Tensor weight, double gain) {
  detail::require_floating("init::orthogonal", weight);
  require_init_rank("init::orthogonal", weight, 2);
  if (weight.numel() == 0) return weight;
  const int64_t rows = weight.size(0);
  const int64_t columns = weight.numel() / rows;
  const UseDevice on_cpu{Device()};
  const Tensor basis = orthonormal_rows(std::min(rows, columns), std::max(rows, columns));
  return overwritten(
      weight, reshape(gain * (rows > columns ? transpose(basis, 0, 1) : basis), weight.shape()));
}

Tensor sparse(Tensor matrix, double sparsity, double stddev) {
  require_init_rank("init::sparse", matrix, 2, 2);
  if (!(sparsity >= 0 && sparsity <= 1))
    throw ValueError("init::sparse: the sparsity is {}; it must be in 0 .. 1", sparsity);
  const UseDevice on_cpu{Device()};
  const Tensor values = spool::normal(0, stddev, matrix.shape(), matrix.dtype());
  const Tensor shuffled = argsort(rand(matrix.shape(), DType::f64), 0);
  const auto dropped =
      static_cast<int64_t>(std::ceil(sparsity * static_cast<double>(matrix.size(0))));
  return overwritten(matrix, where(shuffled < dropped, 0, values));
}

double calculate_gain(Nonlinearity nonlinearity, double slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + slope * slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

Tensor xavier_uniform(Tensor weight, double gain) {
  return uniform_with_stddev(weight, xavier_stddev("init::xavier_uniform", weight, gain));
}

Tensor xavier_normal(Tensor weight, double gain) {
  return normal(weight, 0, xavier_stddev("init::xavier_normal", weight, gain));
}

Tensor kaiming_uniform(Tensor weight, KaimingOptions options) {
  return uniform_with_stddev(weight, kaiming_stddev("init::kaiming_uniform", weight, options));
}

Tensor kaiming_normal(Tensor weight, KaimingOptions options) {
  return normal(weight, 0, kaiming_stddev("init::kaiming_normal", weight, options));
}

}  // namespace spool::nn::init
