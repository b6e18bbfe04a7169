#include <spool/core/broadcast.h>
#include <spool/debug/detail/diagnosis.h>
#include <spool/ops/ops.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace spool::detail {
namespace {

bool is_near(double value, double target) {
  return std::abs(value - target) <= 1e-4 * std::abs(target);
}

// The c for which analytic = c * numeric in every probe, if there is one.
std::optional<double> common_factor(const std::vector<Probe>& probes) {
  double cross = 0;
  double square = 0;
  for (const Probe& probe : probes) {
    cross += probe.analytic * probe.numeric;
    square += probe.numeric * probe.numeric;
  }
  const double factor = cross / square;
  const bool fits = std::ranges::all_of(probes, [&](const Probe& probe) {
    return std::abs(probe.analytic - factor * probe.numeric) <=
           probe.slack * std::max(1.0, std::abs(factor));
  });
  return fits ? std::optional(factor) : std::nullopt;
}

std::string explain_factor(double factor, const Shape& input, const Shape& output) {
  if (is_near(factor, -1))
    return "The sign is wrong: the gradient is the negative of the true one.";
  const double copies = static_cast<double>(output.numel()) / static_cast<double>(input.numel());
  if (copies > 1 && is_near(factor * copies, 1)) {
    return fmt::format(
        "It takes a mean where a sum is due: the gradient is 1/{:g} of the true one, "
        "and each element of the input is used {:g} times.",
        copies, copies);
  }
  if (copies < 1 && is_near(factor, copies)) {
    return fmt::format(
        "It is the gradient of a mean where that of a sum is due: 1/{:g} of the true one.",
        1 / copies);
  }
  if (copies < 1 && is_near(factor * copies, 1)) {
    return fmt::format("It is the gradient of a sum where that of a mean is due: divide by {:g}.",
                       1 / copies);
  }
  return fmt::format("It is off by a constant factor: the gradient is {:.6g} times the true one.",
                     factor);
}

std::string explain_misplacement(const Shape& input, const Shape& output) {
  if (input.numel() >= output.numel()) {
    return "The gradient's total is right, but it is on the wrong elements: check the axes, "
           "offsets and transposes.";
  }
  const std::string due =
      broadcasts_to(input, output)
          ? fmt::format(" {} was stretched to {}, so the sum is due over the axes [{}].", input,
                        output, fmt::join(broadcast_backward_axes(input, output).a, ", "))
          : "";
  return "It sums over the wrong axis: the gradient's total is right, but it is on the wrong "
         "elements." +
         due;
}

bool explains(const Tensor& grad, const std::vector<Probe>& probes) {
  return std::ranges::all_of(probes, [&](const Probe& probe) { return probe.agrees_with(grad); });
}

// Another input, whose gradient this one got, and which got this one's.
std::optional<size_t> swapped_with(const Comparison& comparison, size_t input,
                                   const std::vector<Probe>& probes) {
  const Tensor& own = comparison.gradient(input);
  for (size_t other = 0; other < comparison.problem().inputs.size(); ++other) {
    const Tensor& theirs = comparison.gradient(other);
    if (other != input && comparison.problem().inputs[other].checked &&
        theirs.shape() == own.shape() && explains(theirs, probes) &&
        explains(own, comparison.survey(other)))
      return other;
  }
  return std::nullopt;
}

// Two axes that have changed places. Where their sizes differ, a reshape has hidden that.
std::optional<std::pair<int, int>> transposed_axes(const Tensor& grad,
                                                   const std::vector<Probe>& probes) {
  for (int second = grad.rank(); second-- > 0;) {
    for (int first = second; first-- > 0;) {
      const Shape turned =
          grad.shape().with_size(first, grad.size(second)).with_size(second, grad.size(first));
      if (explains(transpose(reshape(grad, turned), first, second), probes))
        return std::pair(first, second);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string diagnose(const Comparison& comparison, size_t input, const std::vector<Probe>& probes) {
  const Tensor& grad = comparison.gradient(input);
  const Shape output = comparison.outputs()[0].shape();
  if (!all(isfinite(grad)).item<bool>()) {
    return "The gradient is not finite: look for 0 / 0, 0 * inf, or the edge of a function's "
           "domain.";
  }
  const std::optional<double> factor = common_factor(probes);
  if (const auto other = swapped_with(comparison, input, probes)) {
    return fmt::format(
        "The gradients of inputs {} and {} are swapped: return them in the order of the inputs.{}",
        input, *other, factor && is_near(*factor, -1) ? " Or else the sign is wrong in both." : "");
  }
  if (!any(grad).item<bool>())
    return "The gradient is missing: it is all zeros, but the input does move the result.";
  if (comparison.ignores_seed(input))
    return "It ignores the incoming gradient: multiply by `grad`, by the chain rule.";
  if (factor) return explain_factor(*factor, grad.shape(), output);
  if (const auto axes = transposed_axes(grad, probes)) {
    return fmt::format(
        "The gradient is transposed: it has the right values, with the axes {} and {} exchanged.",
        axes->first, axes->second);
  }

  // Where the true total is 0, as in a softmax, a total that agrees says nothing.
  const Probe total = comparison.probe(input, ones_on_cpu(grad.shape()));
  if (total.agrees() && std::abs(total.numeric) > total.slack)
    return explain_misplacement(grad.shape(), output);

  const auto wrong =
      std::ranges::count_if(probes, [](const Probe& probe) { return !probe.agrees(); });
  if (std::ranges::all_of(
          probes, [](const Probe& probe) { return probe.agrees() || probe.analytic == 0; })) {
    return fmt::format("The gradient is missing on {} of {} elements, and right on the others.",
                       wrong, probes.size());
  }
  if (wrong < std::ssize(probes) && std::ssize(probes) == grad.numel()) {
    return fmt::format(
        "{} of {} elements are wrong and the others right: look for a branch, a boundary or a "
        "repeated index.",
        wrong, probes.size());
  }
  return "";
}

}  // namespace spool::detail
