#include <spool/autograd/detail/notes.h>
#include <spool/autograd/engine.h>
#include <spool/autograd/operator.h>
#include <spool/debug/detail/check.h>
#include <spool/debug/detail/diagnosis.h>
#include <spool/debug/detail/recording.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/ops.h>

#include <algorithm>
#include <cmath>

namespace spool::detail {
namespace {

using Verdict = GradcheckReport::Verdict;

Finding compare(const Problem& problem, const GradcheckOptions& options, Generator& generator,
                bool create_graph) {
  const Comparison comparison(problem, options, generator, create_graph);
  Finding report;
  report.verdict = Verdict::failed;
  if (const auto& failure = comparison.failure()) {
    report.diagnosis = "The backward pass threw. " + *failure;
    return report;
  }

  bool any_slope = false;
  for (size_t input = 0; input < problem.inputs.size(); ++input) {
    if (!problem.inputs[input].checked) continue;
    const std::vector<Probe> probes = comparison.survey(input);
    any_slope |=
        std::ranges::any_of(probes, [](const Probe& probe) { return probe.analytic != 0; });
    report.blurred |= std::ranges::none_of(probes, [](const Probe& probe) {
      return probe.rounding < 1e-4 * std::abs(probe.analytic);
    });
    if (std::ranges::all_of(probes, &Probe::agrees)) continue;

    const auto worst = std::ranges::max_element(
        probes, {}, [](const Probe& probe) { return probe.agrees() ? 0 : probe.error(); });
    const auto [index, probe] = comparison.narrow_down(input, *worst);
    const Shape position = unravel(index, probe.direction.shape());
    report.input = static_cast<int>(input);
    report.input_label = problem.inputs[input].label;
    report.element.assign(position.begin(), position.end());
    report.analytic = probe.analytic;
    report.numeric = probe.numeric;
    report.diagnosis = diagnose(comparison, input, probes);

    // In a reduction, the shares of tied elements must also add up.
    const bool reduces = comparison.outputs()[0].numel() < probe.direction.numel();
    const auto [encloses, differ] = comparison.sides(input, probe.direction);
    report.has_kink = differ || encloses;
    report.defensible =
        encloses &&
        (!reduces || comparison.sides(input, ones_like(probe.direction)).enclose_gradient);
    return report;
  }
  report.verdict = any_slope ? Verdict::passed : Verdict::nothing_to_check;
  if (!any_slope)
    report.diagnosis = "Every gradient is zero or empty, both by the tape and numerically.";
  return report;
}

// On a kink there is no derivative to be right about. A fault is still there a small step away, and
// a kink is not; but a gradient that is not finite is wrong even on a kink.
Finding compare_beside_kinks(const Problem& problem, const GradcheckOptions& options,
                             Generator& generator, bool create_graph, bool one_op) {
  Finding here = compare(problem, options, generator, create_graph);
  if (here.verdict != Verdict::failed || here.input < 0 || !std::isfinite(here.analytic))
    return here;
  Finding beside = compare(problem.nudged(generator), options, generator, create_graph);
  if (beside.verdict == Verdict::failed) {
    // Kinks blur the form of an error, which may be plain to see without them.
    if (!beside.diagnosis.empty() && std::isfinite(beside.analytic))
      here.diagnosis = beside.diagnosis;
    return here;
  }
  if (one_op && !here.defensible) {
    here.diagnosis =
        "It is right nearby, but wrong at these very values: look at how it treats a zero, a bound "
        "or a tie.";
    return here;
  }
  if (!here.has_kink) {
    here.diagnosis =
        "The function is smooth here, but one of its ops is on a kink, such as a distance or an "
        "abs() of 0. Write it without that op: for square(cdist(a, b)), squared_cdist(a, b).";
    here.is_near_miss = true;
    return here;
  }
  beside.at_kink = true;
  return beside;
}

// The gradient of a sum is one element with strides of zero, which a loop over data() cannot read.
std::optional<std::string> failure_on_expanded_gradient(const Problem& problem) {
  const Inputs leaves = problem.leaves();
  Inputs wanted;
  for (const Tensor& leaf : leaves) {
    if (leaf.requires_grad()) wanted.push_back(leaf);
  }
  Tensor total = to_tensor(0, DType::f32);
  for (const Tensor& output : problem.evaluate(leaves)) total = total + sum(output);
  try {
    if (total.requires_grad()) grad(total, wanted);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace

void check_options(const GradcheckOptions& options) {
  if (options.order != 1 && options.order != 2)
    throw ValueError("gradcheck: the order is {}; it must be 1 or 2", options.order);
  if (!(options.tolerance > 0 && options.tolerance < 1)) {
    throw ValueError("gradcheck: the tolerance is {}; it must be between 0 and 1",
                     options.tolerance);
  }
  if (options.max_elements < 0)
    throw ValueError("gradcheck: max_elements is {}; it must not be negative",
                     options.max_elements);
}

Finding check_whole(const Problem& problem, const GradcheckOptions& options, bool one_op) {
  const StateScope unobserved({});
  // A stream that no seed of the user's shares, or the weights could equal the inputs.
  Generator generator(RandomState{.seed = options.seed, .counter = uint64_t{1} << 63});
  Finding first = compare_beside_kinks(problem, options, generator, false, one_op);
  if (first.verdict == Verdict::failed || options.order == 1) return first;

  // A backward may take another path when it is being recorded.
  Finding recorded = compare_beside_kinks(problem, options, generator, true, one_op);
  if (recorded.verdict == Verdict::failed) {
    recorded.notes.emplace_back("It is wrong only under create_graph.");
    return recorded;
  }
  Finding second =
      compare_beside_kinks(problem.differentiated(generator), options, generator, false, false);
  second.order = 2;
  second.at_kink |= first.at_kink;
  second.blurred |= first.blurred;
  if (second.verdict == Verdict::nothing_to_check) second.verdict = first.verdict;
  if (second.verdict == Verdict::failed && second.input >= 0 && !second.is_near_miss) {
    second.diagnosis =
        "First derivatives are right, but backward itself is not differentiated rightly: look in "
        "it for a detach(), a save_constant() or a tensor kept in a member, where saved() is due.";
  }
  if (second) second.diagnosis.clear();
  return second;
}

GradcheckReport check_widened(const std::function<GradcheckReport(bool)>& check) {
  try {
    return check(true);
  } catch (const DTypeError& error) {
    GradcheckReport report = check(false);
    // Checking the culprit alone may have said so already.
    std::erase_if(report.notes, [](const std::string& note) {
      return note.starts_with("It was checked in float32");
    });
    report.notes.push_back(
        std::string("It was checked in float32, to 1% only, because float64 was refused. ") +
        error.what());
    return report;
  }
}

GradcheckReport check_alone(Node& node, const GradcheckOptions& options) {
  if (dynamic_cast<const Unrepeatable*>(&node.op())) {
    GradcheckReport report;
    report.verdict = Verdict::nothing_to_check;
    report.diagnosis = "It stands for a whole function. Compute it in DebugMode to look inside.";
    return report;
  }
  const Recording& recording = *recording_of(node);
  const Call call = recording.call();
  Inputs inputs;
  for (size_t i = 0; i < node.edges.size(); ++i) {
    Tensor input = call.inputs[i].detach().set_name(name_of(node.edges[i]));
    inputs.push_back(node.edges[i] ? input.set_requires_grad() : input);
  }

  GradcheckReport report = check_widened([&](bool widen) {
    const StateScope unobserved({});
    Problem problem([&](const Inputs& at) { return call.replay(at); }, inputs, widen);
    for (const Tensor& output : problem.evaluate(problem.values()))
      problem.single_precision |= output.dtype() == DType::f32;
    GradcheckReport alone = check_whole(problem, options, true);
    if (alone.verdict == Verdict::failed) return alone;
    if (const auto failure = failure_on_expanded_gradient(problem)) {
      alone.verdict = Verdict::failed;
      alone.diagnosis = "Its backward threw on a gradient that is not contiguous. " + *failure;
    }
    return alone;
  });
  if (report.verdict == Verdict::failed) {
    report.culprit = node.op().name();
    report.where = recording.where;
  }
  return report;
}

std::optional<GradcheckReport> screen(Node& node, GradcheckOptions options) try {
  if (!recording_of(node)) return std::nullopt;
  const int64_t in_full = std::exchange(options.max_elements, 0);
  GradcheckReport quick = check_alone(node, options);
  if (quick.verdict != Verdict::failed) return quick;
  options.max_elements = in_full;
  return check_alone(node, options);
} catch (const Error& error) {
  GradcheckReport report;
  report.verdict = Verdict::nothing_to_check;
  report.diagnosis = std::string("It could not be run again. ") + error.what();
  return report;
}

}  // namespace spool::detail
