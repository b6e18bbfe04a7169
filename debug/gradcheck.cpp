#include <spool/autograd/detail/schedule.h>
#include <spool/autograd/detail/substitution.h>
#include <spool/debug/detail/call_site.h>
#include <spool/debug/detail/check.h>
#include <spool/debug/detail/recording.h>
#include <spool/debug/gradcheck.h>
#include <spool/ops/compare.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>

namespace spool {
namespace {

using detail::Node;
using detail::Problem;
using detail::Ref;
using Verdict = GradcheckReport::Verdict;

// One run of the function, with every recorded Operator kept.
class Rehearsal {
 public:
  explicit Rehearsal(const Problem& problem) {
    const detail::StateScope apart({});
    Collector collector(nodes_);
    outputs_ = problem.evaluate(problem.leaves());
  }

  const detail::TensorList& outputs() const { return outputs_; }

  bool uses_float32() const {
    return std::ranges::any_of(nodes_, [](const Ref<Node>& node) {
      return std::ranges::any_of(
          node->outputs, [](const Node::Output& output) { return output.dtype == DType::f32; });
    });
  }

  /// Whether the function takes a gradient itself, so that its own leans on second derivatives.
  bool creates_graph() const {
    return std::ranges::any_of(
        nodes_, [](const Ref<Node>& node) { return recording_of(*node)->in_backward; });
  }

  /// The Operators whose backward bears on the result, in the order of their running.
  std::vector<Ref<Node>> suspects() const {
    if (creates_graph()) return nodes_;
    if (outputs_.empty() || !outputs_[0].requires_grad()) return {};
    const detail::Edge root = detail::edge_to(outputs_[0]);
    const detail::Schedule schedule(root, nullptr);
    std::vector<Ref<Node>> result = nodes_;
    std::erase_if(result, [&](const Ref<Node>& node) {
      return schedule.find({node, {}, 0}) == detail::Schedule::nowhere;
    });
    return result;
  }

 private:
  class Collector final : public detail::Recorder {
   public:
    explicit Collector(std::vector<Ref<Node>>& nodes) : nodes_(nodes) {}

    void after_forward(Node& node, const detail::Call& call, bool in_backward) override {
      Recorder::after_forward(node, call, in_backward);
      if (node.trace) nodes_.push_back(Ref<Node>::share(node));
    }

   private:
    std::vector<Ref<Node>>& nodes_;
  };

  std::vector<Ref<Node>> nodes_;
  detail::TensorList outputs_;
};

GradcheckReport verdict_only(Verdict verdict, std::string diagnosis) {
  GradcheckReport report;
  report.verdict = verdict;
  report.diagnosis = std::move(diagnosis);
  return report;
}

bool is_repeatable(const Problem& problem, const Rehearsal& rehearsal) {
  const detail::StateScope apart({});
  const detail::TensorList again = problem.evaluate(problem.leaves());
  return std::ranges::equal(again, rehearsal.outputs(), [](const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() && allclose(a, b, {.rtol = 1e-12, .atol = 0, .equal_nan = true});
  });
}

GradcheckReport find_culprit(const Rehearsal& rehearsal, GradcheckReport whole,
                             GradcheckOptions options) {
  // A fault that shows only in a recorded backward comes to light in the checks of order 2.
  const int highest = rehearsal.creates_graph() ? 2 : options.order;
  const std::vector<Ref<Node>> suspects = rehearsal.suspects();
  for (options.order = 1; options.order <= highest; ++options.order) {
    for (const Ref<Node>& node : suspects) {
      GradcheckReport alone = detail::check_alone(*node, options);
      if (alone.verdict == Verdict::failed) return alone;
    }
  }
  if (whole.input >= 0) {
    whole.notes.push_back(
        fmt::format("Each of the {} recorded Operators is right alone. So a value reaches the "
                    "result off the tape: "
                    "through detach(), NoGrad, item(), data() or a tensor that an Operator keeps "
                    "instead of taking as an input.",
                    suspects.size()));
  }
  return whole;
}

GradcheckReport check(Problem problem, const GradcheckOptions& options) {
  const Rehearsal rehearsal(problem);
  if (rehearsal.outputs().empty())
    return verdict_only(Verdict::nothing_to_check, "The result is not floating.");
  if (!is_repeatable(problem, rehearsal)) {
    return verdict_only(Verdict::failed,
                        "The function gives another result on each call. Only the current "
                        "generator's numbers are replayed: it must keep no other changing state.");
  }
  const bool narrows = !problem.single_precision && rehearsal.uses_float32();
  problem.single_precision |= narrows;
  GradcheckReport report = detail::check_whole(problem, options);
  if (report.verdict == Verdict::failed)
    report = find_culprit(rehearsal, std::move(report), options);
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
  const detail::Substitution substitution(distinct);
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
