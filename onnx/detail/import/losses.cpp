// Losses.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

// It takes the log probabilities, and reads the targets and the weights from the other inputs.
auto likelihood_loss(Binding& node) {
  node.mark(Use::statistic, {2});
  const std::string name = node.choice("reduction", {"mean", "sum", "none"});
  const Reduction reduction = name == "mean"  ? Reduction::mean
                              : name == "sum" ? Reduction::sum
                                              : Reduction::none;
  const int64_t ignored = node.integer("ignore_index", -largest_setting);
  return [=](const Tensor& log_probabilities, const Arguments& in) {
    const Tensor weight = in.has(2) ? in[2].detach() : Tensor();
    return nll_loss(log_probabilities, in[1], {ignored, reduction, weight});
  };
}

Action negative_log_likelihood(Binding& node) {
  return [loss = likelihood_loss(node)](const Arguments& in) { return loss(in[0], in); };
}

Action softmax_cross_entropy(Binding& node) {
  return [loss = likelihood_loss(node)](const Arguments& in) {
    const Tensor log_probabilities = log_softmax(in[0], 1);
    return Results{loss(log_probabilities, in), log_probabilities};
  };
}

}  // namespace

Entries loss_entries() {
  return {
      {"NegativeLogLikelihoodLoss", {2, 3}, negative_log_likelihood},
      {"SoftmaxCrossEntropyLoss", {2, 3, 2}, softmax_cross_entropy},
  };
}

}  // namespace spool::detail::onnx::importing
