#include <spool/autograd/detail/notes.h>
#include <spool/debug/console.h>
#include <spool/debug/detail/check.h>
#include <spool/debug/detail/recording.h>
#include <spool/debug/detail/summary.h>
#include <spool/ops/registry.h>

#include <fmt/ranges.h>

#include <algorithm>

namespace spool {

std::string describe(const Step& step) {
  if (!step.node) throw ValueError("describe: the step did not come from a Stepper");
  std::string text = step.op + (step.where.empty() ? "" : " at " + step.where);
  if (const auto entry = find_op(step.op)) text += "\n  rule  " + entry->rule;

  const auto add_line = [&](std::string_view side, size_t index, const detail::Edge& edge,
                            const Tensor& grad) {
    text += fmt::format("\n  {:<5}{} {}  |grad| {:.4g}", fmt::format("{}{}", side, index),
                        detail::quoted_name(name_of(edge)), grad.shape(), detail::norm_of(grad));
  };
  for (uint32_t i = 0; i < step.grad_outputs.size(); ++i)
    add_line("out", i, {step.node, {}, i}, step.grad_outputs[i]);
  for (size_t i = 0; i < step.grad_inputs.size(); ++i) {
    if (!step.grad_inputs[i].defined()) continue;
    const detail::Edge& edge = step.node->edges[i];
    add_line("in", i, edge, step.grad_inputs[i]);
    if (!step.reduced_axes[i].empty())
      text += fmt::format("  summed over axes {}", step.reduced_axes[i]);
    const auto is_this_leaf = [&](const Tensor& leaf) { return &leaf.impl() == edge.leaf.get(); };
    if (std::ranges::any_of(step.finished, is_this_leaf)) text += "  (leaf complete)";
  }
  return text;
}

GradcheckReport gradcheck(const Step& step, const GradcheckOptions& options) {
  detail::check_options(options);
  if (!step.node || !recording_of(*step.node)) {
    throw TapeError("gradcheck: {} did not keep its inputs. Compute the forward pass in DebugMode.",
                    step.op);
  }
  return detail::check_alone(*step.node, options);
}

}  // namespace spool
