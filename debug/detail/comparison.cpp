#include <spool/debug/detail/comparison.h>
#include <spool/ops/ops.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace spool::detail {
namespace {

constexpr int random_directions = 4;

// The first step suits most functions. The others are tried where it disagrees: a longer one for
// much rounding, and a shorter one for a sharp bend or a kink close by.
struct Precision {
  std::array<double, 3> steps;
  double epsilon;
  double least_tolerance;
};
constexpr Precision double_precision = {
    {1e-6, 1e-4, 1e-8}, std::numeric_limits<double>::epsilon(), 0};
constexpr Precision single_precision = {
    {3e-3, 3e-2, 3e-4}, std::numeric_limits<float>::epsilon(), 1e-2};

const Precision& precision_of(const Problem& problem) {
  return problem.single_precision ? single_precision : double_precision;
}

// The checker's own arithmetic is in float64 on the CPU, wherever the function runs.
Tensor exactly(const Tensor& x) { return cast(to(x, Device()), DType::f64); }

Tensor finite_part(const Tensor& x) { return where(isfinite(exactly(x)), exactly(x), 0); }

// An element with no weight counts for nothing, even if it is not finite.
double weighted_sum(const Tensor& x, const Tensor& weights) {
  const Tensor factors = exactly(weights);
  return sum(where(equal(factors, 0), 0, exactly(x) * factors)).item<double>();
}

double weighted_change(const TensorList& from, const TensorList& to, const TensorList& weights) {
  double total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (from[i].shape() != weights[i].shape() || to[i].shape() != weights[i].shape())
      return std::nan("");
    total += weighted_sum(to[i] - from[i], weights[i]);
  }
  return total;
}

// `direction` with only the elements from `first` up to `last` left.
Tensor part_of(const Tensor& direction, int64_t first, int64_t last) {
  const UseDevice on_cpu{Device()};
  const Tensor index = reshape(arange(direction.numel()), direction.shape());
  return where(logical_and(index >= first, index < last), direction, 0);
}

}  // namespace

double Probe::error() const {
  const double gap = std::abs(analytic - numeric);
  return std::isnan(gap) ? std::numeric_limits<double>::infinity() : gap;
}

bool Probe::agrees_with(const Tensor& grad) const {
  return std::abs(weighted_sum(grad, direction) - numeric) <= slack + 1e-5 * std::abs(numeric);
}

Tensor ones_on_cpu(const Shape& shape) {
  const UseDevice on_cpu{Device()};
  return ones(shape, DType::f64);
}

Comparison::Comparison(const Problem& problem, const GradcheckOptions& options,
                       Generator& generator, bool create_graph)
    : problem_(problem), options_(options), generator_(generator) {
  const Inputs leaves = problem.leaves();
  outputs_ = problem.evaluate(leaves);
  seeds_ = draw_seeds(outputs_, generator);
  try {
    grads_ = pull_back(outputs_, seeds_, leaves, create_graph);
  } catch (const Error& error) {
    failure_ = error.what();
  }
  for (Tensor& grad : grads_) grad = grad.detach();
  for (Tensor& output : outputs_) {
    output = output.detach();
    output_size_ = std::hypot(output_size_, norm(finite_part(output)).item<double>());
  }
}

TensorList Comparison::outputs_at(size_t input, const Tensor& step) const {
  Inputs at = problem_.leaves();
  at[input] =
      to(cast(exactly(problem_.inputs[input].value) + step, at[input].dtype()), at[input].device())
          .set_requires_grad();
  TensorList outputs = problem_.evaluate(at);
  for (Tensor& output : outputs) output = output.detach();
  return outputs;
}

// The change in the outputs' weighted sum between one step back and one step on.
double Comparison::difference(size_t input, const Tensor& step) const {
  return weighted_change(outputs_at(input, -step), outputs_at(input, step), seeds_);
}

Probe Comparison::probe(size_t input, const Tensor& direction) const {
  const Precision& precision = precision_of(problem_);
  const Tensor sizes = abs(finite_part(problem_.inputs[input].value)) * not_equal(direction, 0);
  const double scale = std::max(1.0, (sum(sizes) / sum(not_equal(direction, 0))).item<double>());
  const auto smallest = min(where(equal(sizes, 0), 1, sizes)).item<double>();

  Probe best{direction, weighted_sum(grads_[input], direction), std::nan("")};
  best.rounding = 16 * precision.epsilon * std::max(output_size_, problem_.hidden_size) /
                  (precision.steps[0] * scale);
  const double tolerance = std::max(options_.tolerance, precision.least_tolerance);
  // A gradient that cancels to nearly 0 carries the rounding of its larger neighbours.
  const Tensor grad = finite_part(grads_[input]);
  const double size = norm(grad * direction).item<double>() + 1e-3 * max(abs(grad)).item<double>();
  best.slack = best.rounding + tolerance * size;

  // The last two are for large values in a function that bends as quickly as at small ones, and
  // for values so small that the others would leave the domain.
  const auto [usual, longer, shorter] = precision.steps;
  for (const double step :
       {usual * scale, longer * scale, shorter * scale, longer, usual * smallest}) {
    Probe attempt = best;
    attempt.numeric = difference(input, direction * step) / (2 * step);
    if (attempt.agrees()) return attempt;
    if (!std::isfinite(best.numeric)) best = attempt;
  }
  return best;
}

std::vector<Probe> Comparison::survey(size_t input) const {
  const Shape& shape = problem_.inputs[input].value.shape();
  std::vector<Probe> probes;
  if (shape.numel() <= options_.max_elements) {
    const Tensor everywhere = ones_on_cpu(shape);
    for (int64_t i = 0; i < shape.numel(); ++i)
      probes.push_back(probe(input, part_of(everywhere, i, i + 1)));
  } else {
    for (int i = 0; i < random_directions; ++i) {
      probes.push_back(probe(input, draw_seeds({ones_on_cpu(shape)}, generator_)[0]));
    }
  }
  return probes;
}

// By halves, always into the half with the larger error.
std::pair<int64_t, Probe> Comparison::narrow_down(size_t input, const Probe& wrong) const {
  const Tensor used = flatten(not_equal(wrong.direction, 0));
  auto first = argmax(used).item<int64_t>();
  int64_t last = used.numel() - argmax(flip(used, 0)).item<int64_t>();
  while (last - first > 1) {
    const int64_t middle = first + (last - first) / 2;
    const double left = probe(input, part_of(wrong.direction, first, middle)).error();
    const double right = probe(input, part_of(wrong.direction, middle, last)).error();
    (left >= right ? last : first) = middle;
  }
  return {first, probe(input, part_of(ones_like(wrong.direction), first, last))};
}

Comparison::Sides Comparison::sides(size_t input, const Tensor& direction) const {
  // Equal weights, since kinks with weights of both signs could cancel.
  TensorList weights;
  for (const Tensor& seed : seeds_) weights.push_back(cast(not_equal(seed, 0), seed.dtype()));
  const Inputs leaves = problem_.leaves();
  const double analytic =
      weighted_sum(pull_back(problem_.evaluate(leaves), weights, leaves, false)[input], direction);

  const auto slope = [&](double step) {
    return weighted_change(outputs_, outputs_at(input, direction * step), weights) / step;
  };
  const double step = precision_of(problem_).steps[0];
  const double left = slope(-step);
  const double right = slope(step);
  const double slack = 0.05 * (std::abs(left) + std::abs(right)) +
                       16 * precision_of(problem_).epsilon * output_size_ / step;
  const bool steady =
      std::abs(slope(-4 * step) - left) <= slack && std::abs(slope(4 * step) - right) <= slack;
  return {!steady || (analytic >= std::min(left, right) - slack &&
                      analytic <= std::max(left, right) + slack),
          !steady || std::abs(left - right) > slack};
}

bool Comparison::ignores_seed(size_t input) const {
  const Inputs leaves = problem_.leaves();
  const TensorList outputs = problem_.evaluate(leaves);
  const Tensor other = pull_back(outputs, draw_seeds(outputs, generator_), leaves, false)[input];
  return all(equal(other, grads_[input])).item<bool>();
}

}  // namespace spool::detail
