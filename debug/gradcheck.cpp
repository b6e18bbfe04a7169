#include <spool/autograd/detail/schedule.h>
#include <spool/autograd/detail/substitution.h>
#include <spool/core/system/detail/call_site.h>
#include <spool/debug/detail/check.h>
#include <spool/debug/detail/diagnosis.h>
#include <spool/debug/detail/recording.h>
#include <spool/debug/detail/summary.h>
#include <spool/debug/gradcheck.h>
#include <spool/ops/elementwise/compare.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ostream>

namespace spool {
namespace {

using detail::Node;
using detail::Problem;
using detail::Ref;
using Verdict = GradcheckReport::Verdict;

// One run of the function, with every recorded Operator kept.
class RecordedRun {
 public:
  explicit RecordedRun(const Problem& problem, bool looks_inside = false) {
    const detail::StateScope apart({});
    detail::Targets checked;
    const Inputs leaves = problem.leaves();
    for (const Tensor& leaf : leaves) {
      if (leaf.requires_grad()) checked.tensors.push_back(leaf);
    }
    Collector collector(nodes_, looks_inside);
    outputs_ = problem.evaluate(leaves);
    if (outputs_.empty() || !outputs_[0].requires_grad()) return;

    const detail::Edge root = detail::edge_to(outputs_[0]);
    const detail::Schedule schedule(root, &checked);
    for (const uint32_t index : schedule.order()) {
      const Ref<Node>& node = schedule.vertices()[index].edge->node;
      if (node->trace) path_.push_back(node);
    }
    std::ranges::reverse(path_);
  }

  const detail::TensorList& outputs() const { return outputs_; }

  bool uses_float32() const {
    return std::ranges::any_of(
        path_, [](const Ref<Node>& node) { return node->outputs[0].dtype == DType::f32; });
  }

  /// The norm of the largest finite value on the way.
  double largest_size() const {
    double largest = 0;
    for (const Ref<Node>& node : path_) {
      const double size = detail::norm_of(detail::value_at({node, {}, 0}));
      if (std::isfinite(size)) largest = std::max(largest, size);
    }
    return largest;
  }

  /// Whether the function takes a gradient itself, so that its own leans on second derivatives.
  bool creates_graph() const {
    return std::ranges::any_of(
        nodes_, [](const Ref<Node>& node) { return recording_of(*node)->in_backward; });
  }

  /// The Operators whose backward bears on the result, in the order of their running.
  const std::vector<Ref<Node>>& suspects() const { return creates_graph() ? nodes_ : path_; }

 private:
  class Collector final : public detail::Recorder {
   public:
    Collector(std::vector<Ref<Node>>& nodes, bool inside) : nodes_(nodes), inside_(inside) {}

    bool looks_inside() const override { return inside_; }

    void after_forward(Node& node, const detail::Call& call, bool in_backward) override {
      Recorder::after_forward(node, call, in_backward);
      if (node.trace) nodes_.push_back(Ref<Node>::share(node));
    }

   private:
    std::vector<Ref<Node>>& nodes_;
    bool inside_;
  };

  std::vector<Ref<Node>> nodes_;
  std::vector<Ref<Node>> path_;  ///< those between the checked inputs and the result
  detail::TensorList outputs_;
};

GradcheckReport verdict_only(Verdict verdict, std::string diagnosis) {
  GradcheckReport report;
  report.verdict = verdict;
  report.diagnosis = std::move(diagnosis);
  return report;
}

bool is_repeatable(const Problem& problem, const RecordedRun& recorded_run) {
  const detail::StateScope apart({});
  const detail::TensorList again = problem.evaluate(problem.leaves());
  return std::ranges::equal(again, recorded_run.outputs(), [](const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() && allclose(a, b, {.rtol = 1e-12, .atol = 0, .equal_nan = true});
  });
}

// Each Operator alone shows what the whole cannot: which one is wrong, a fault that rounding hides,
// and whether a kink is treated rightly.
GradcheckReport examine(Problem problem, const RecordedRun& recorded_run, detail::Finding whole,
                        const GradcheckOptions& options) {
  const RecordedRun opened(problem, true);
  const std::vector<Ref<Node>>& suspects = opened.suspects();
  bool all_checked = !suspects.empty();
  // A fault that shows only in a recorded backward comes to light in the checks of order 2.
  GradcheckOptions each = options;
  for (each.order = 1; each.order <= (opened.creates_graph() ? 2 : options.order); ++each.order) {
    for (const Ref<Node>& node : suspects) {
      GradcheckReport alone = detail::check_alone(*node, each);
      if (alone.verdict == Verdict::failed) return alone;
      all_checked &= alone.verdict == Verdict::passed;
    }
  }

  // A result that cancels, as the sum of a softmax does, carries the rounding of its terms.
  problem.hidden_size = recorded_run.largest_size();
  if (whole.verdict == Verdict::failed || whole.at_kink)
    whole = detail::check_whole(problem, options);
  GradcheckReport report = whole;
  if (report.verdict == Verdict::failed && report.input >= 0 && !whole.is_near_miss) {
    report.diagnosis = detail::explain_off_the_tape(problem, options);
    report.notes.push_back(
        fmt::format("Each of the {} recorded Operators is right alone.", suspects.size()));
  } else if (report.verdict == Verdict::nothing_to_check && all_checked) {
    report.verdict = Verdict::passed;
    report.diagnosis = "The whole has no slope, so each of its Operators was checked alone.";
  }
  return report;
}

GradcheckReport check(Problem problem, const GradcheckOptions& options) {
  const RecordedRun recorded_run(problem);
  if (recorded_run.outputs().empty())
    return verdict_only(Verdict::nothing_to_check, "The result is not floating.");
  if (!is_repeatable(problem, recorded_run)) {
    return verdict_only(Verdict::failed,
                        "The function gives another result on each call. Only the current "
                        "generator's numbers are replayed: it must keep no other changing state.");
  }
  const bool narrows = !problem.single_precision && recorded_run.uses_float32();
  problem.single_precision |= narrows;
  const detail::Finding whole = detail::check_whole(problem, options);
  const bool conclusive = whole && !whole.blurred && !whole.at_kink && !problem.single_precision;
  GradcheckReport report =
      conclusive ? GradcheckReport(whole) : examine(problem, recorded_run, whole, options);
  if (narrows)
    report.notes.emplace_back(
        "The function computes in float32 on the way, so it was checked to 1% only.");
  return report;
}

}  // namespace

GradcheckReport gradcheck(const Function& f, const Inputs& inputs,
                          const GradcheckOptions& options) {
  detail::check_options(options);
  if (std::ranges::none_of(inputs, &Tensor::requires_grad)) {
    return verdict_only(
        Verdict::nothing_to_check,
        "No input requires a gradient. Call set_requires_grad() on those to check.");
  }
  const detail::StateScope apart({});
  const auto function = [&](const Inputs& at) { return detail::TensorList{f(at)}; };
  return detail::check_widened(
      [&](bool widen) { return check(Problem(function, inputs, widen), options); });
}

GradcheckReport gradcheck(const std::function<Tensor()>& loss, const Inputs& parameters,
                          const GradcheckOptions& options) {
  Inputs distinct;
  Inputs values;
  for (const Tensor& parameter : parameters) {
    if (std::ranges::any_of(distinct,
                            [&](const Tensor& other) { return other.is_same(parameter); }))
      continue;
    distinct.push_back(parameter);
    values.push_back(
        parameter.detach().set_name(parameter.name()).set_requires_grad(parameter.requires_grad()));
  }
  detail::Substitution substitution(distinct);
  const auto function = [&](const Inputs& at) {
    substitution.use(at);
    return loss();
  };
  return gradcheck(function, values, options);
}

std::string GradcheckReport::to_string() const {
  const std::string_view derivative = order == 2 ? "second derivative" : "gradient";
  std::string text;
  if (verdict == Verdict::passed) {
    text = order == 2 ? "gradcheck passed, to second order." : "gradcheck passed.";
  } else if (verdict == Verdict::nothing_to_check) {
    text = "gradcheck had nothing to check.";
  } else if (culprit.empty()) {
    text = fmt::format("gradcheck failed: the function's {} cannot be trusted.", derivative);
  } else {
    text = fmt::format("gradcheck failed: {}{} gives a wrong {}.", culprit, detail::at_site(where),
                       derivative);
  }
  if (input >= 0) {
    text += fmt::format("\n  {}, element [{}]: analytic {:.9g}, numeric {:.9g}", input_label,
                        fmt::join(element, ", "), analytic, numeric);
  }
  if (!diagnosis.empty()) text += "\n  " + diagnosis;
  if (at_kink)
    text +=
        "\n  The inputs lie on a kink, such as ReLU at 0 or a tie, so it was checked just beside "
        "them.";
  for (const std::string& note : notes) text += "\n  " + note;
  return text;
}

std::ostream& operator<<(std::ostream& stream, const GradcheckReport& report) {
  return stream << report.to_string();
}

}  // namespace spool
