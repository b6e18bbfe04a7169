#include <spool/ops/detail/family.h>
#include <spool/ops/linalg/ode.h>
#include <spool/ops/shapes/joins.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace spool {
namespace {

// The weights of the earlier slopes in each stage. The last stage is the step's result, and its
// slope is the next step's first.
constexpr std::array<std::array<double, 7>, 6> stage_weights = {{
    {1.0 / 5},
    {3.0 / 40, 9.0 / 40},
    {44.0 / 45, -56.0 / 15, 32.0 / 9},
    {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
    {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
    {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84},
}};
constexpr std::array<double, 6> stage_times = {0.2, 0.3, 0.8, 8.0 / 9, 1, 1};
constexpr std::array<double, 7> error_weights = {
    71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40};

// Of the time, below which a step is lost in its rounding.
constexpr double least_share = 16 * std::numeric_limits<double>::epsilon();

Tensor blend_slopes(const Inputs& slopes, const std::array<double, 7>& weights, double step) {
  Tensor total = slopes[0] * (step * weights[0]);
  for (size_t i = 1; i < slopes.size(); ++i) {
    if (weights[i] != 0) total = total + slopes[i] * (step * weights[i]);
  }
  return total;
}

void check_problem(const Tensor& start, const std::vector<double>& times,
                   const OdeOptions& options) {
  detail::require_floating("odeint", start);
  if (detail::has_16_bits(start))
    throw DTypeError("odeint: the start is {}; cast it to float32", start.dtype());
  if (times.empty() || !std::ranges::all_of(times, [](double t) { return std::isfinite(t); }) ||
      !(std::ranges::is_sorted(times) || std::ranges::is_sorted(times, std::greater())))
    throw ValueError("odeint: the times must be finite, and rise or fall from a first one");
  if (!(options.rtol >= 0 && options.atol >= 0 && options.rtol + options.atol > 0))
    throw ValueError("odeint: rtol is {} and atol {}; neither may be negative, nor both 0",
                     options.rtol, options.atol);
}

}  // namespace

Tensor odeint(const std::function<Tensor(double, const Tensor&)>& f, const Tensor& start,
              const std::vector<double>& times, OdeOptions options) {
  check_problem(start, times, options);
  const auto slope_at = [&](double t, const Tensor& y) {
    const Tensor slope = f(t, y);
    detail::require_defined("odeint", slope);
    if (slope.shape() != y.shape())
      throw ShapeError("odeint: f returns {} for a y of {}", slope.shape(), y.shape());
    return clone(cast(slope, y.dtype()));  // f may write its next result to the same tensor
  };
  // As a multiple of what the tolerance allows between a and b. It is NaN if b is not finite.
  const auto size_of = [&](const Tensor& error, const Tensor& a, const Tensor& b) {
    if (error.numel() == 0) return 0.0;
    const NoGrad untracked;
    const Tensor allowed = options.atol + options.rtol * maximum(abs(a), abs(b));
    return max(where(equal(error, 0), 0, abs(error) / allowed) + 0 * b).item<double>();
  };

  double t = times[0];
  Tensor y = start, slope = slope_at(t, y);
  const double speed = size_of(slope, y, y), span = std::abs(times.back() - t);
  if (std::isnan(speed)) throw ValueError("odeint: the start, or f there, is not finite");
  double stride = std::clamp(0.01 * size_of(y, y, y) / (speed + 1e-300), 1e-6 * span, 0.01 * span);
  stride = std::max(stride, 4 * least_share * std::abs(t));
  Inputs results;
  for (int64_t steps = 0; const double goal : times) {
    for (--steps; t != goal; ++steps) {
      if (steps >= options.max_steps || stride <= least_share * std::abs(t)) {
        throw ValueError(
            "odeint: {} at t = {:g}, where the largest size in y is {:g}. The solution blows up "
            "there, or the equation is stiff.",
            steps >= options.max_steps
                ? fmt::format("max_steps, {}, are used up", options.max_steps)
                : "the steps shrink to nothing",
            t, max(abs(y)).item<double>());
      }
      const bool arrives = std::abs(goal - t) <= 1.01 * stride;
      const double step = arrives ? goal - t : std::copysign(stride, goal - t);
      Inputs slopes = {slope};
      Tensor next;
      for (size_t i = 0; i < stage_weights.size(); ++i) {
        next = y + blend_slopes(slopes, stage_weights[i], step);
        slopes.push_back(slope_at(t + stage_times[i] * step, next));
      }
      const double error = size_of(blend_slopes(slopes, error_weights, step), y, next);
      const double fitting =
          std::abs(step) *
          (std::isnan(error) ? 0.2 : std::clamp(0.9 * std::pow(error, -0.2), 0.2, 5.0));
      stride = arrives && error <= 1 ? std::max(stride, fitting) : fitting;
      if (error <= 1) t = arrives ? goal : t + step, y = next, slope = slopes.back();
    }
    results.push_back(y);
  }
  return stack(results);
}

}  // namespace spool
