// The losses that have a term for each element. They are all composed of other ops.
#include <spool/core/broadcast.h>
#include <spool/ops/activations.h>
#include <spool/ops/compare.h>
#include <spool/ops/detail/loss_terms.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/unary.h>

namespace spool {
namespace {

using detail::reduce_terms;

// Both, in one floating dtype.
std::pair<Tensor, Tensor> compared_pair(std::string_view op, const Tensor& prediction,
                                        const Tensor& target) {
  const Inputs both = detail::promote_all(op, {prediction, target});
  if (prediction.shape() != target.shape()) {
    throw ShapeError(
        "{}: the prediction is {} but the target is {}. Reshape one: broadcasting would "
        "compare each row with every other.",
        op, prediction.shape(), target.shape());
  }
  detail::paired_lod(op, prediction.lod(), target.lod());
  return {detail::to_floating(both[0]), detail::to_floating(both[1])};
}

Tensor prediction_error(std::string_view op, const Tensor& prediction, const Tensor& target) {
  const auto [a, b] = compared_pair(op, prediction, target);
  return a - b;
}

Tensor weighted_bce_terms(const Tensor& terms, std::string_view option, const Tensor& weight) {
  if (!weight.defined()) return terms;
  if (!detail::broadcasts_to(weight.shape(), terms.shape())) {
    throw ShapeError("bce_with_logits: the {} is {}, which does not broadcast to the logits' {}",
                     option, weight.shape(), terms.shape());
  }
  return detail::weigh(terms, weight);
}

}  // namespace

Tensor mse_loss(const Tensor& prediction, const Tensor& target, LossOptions options) {
  return reduce_terms(square(prediction_error("mse_loss", prediction, target)), options.reduction);
}

Tensor l1_loss(const Tensor& prediction, const Tensor& target, LossOptions options) {
  return reduce_terms(abs(prediction_error("l1_loss", prediction, target)), options.reduction);
}

Tensor huber_loss(const Tensor& prediction, const Tensor& target, HuberOptions options) {
  if (!(options.delta > 0))
    throw ValueError("huber_loss: delta is {}; it must be above 0", options.delta);
  const Tensor error = prediction_error("huber_loss", prediction, target);
  const Tensor slope = clamp(error, -options.delta, options.delta);
  return reduce_terms(slope * (error - slope / 2), options.reduction);
}

Tensor bce_with_logits(const Tensor& logits, const Tensor& target, const BceOptions& options) {
  const auto [x, share] = compared_pair("bce_with_logits", logits, target);
  // Two softpluses, since softplus(x) - x would lose a confident prediction's loss to rounding.
  const Tensor positive =
      weighted_bce_terms(detail::weigh(softplus(-x), share), "pos_weight", options.pos_weight);
  const Tensor terms = positive + detail::weigh(softplus(x), 1 - share);
  return reduce_terms(weighted_bce_terms(terms, "weight", options.weight), options.reduction);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, KlDivOptions options) {
  const auto [log_q, given] = compared_pair("kl_div", log_probabilities, target);
  const Tensor p = options.log_target ? exp(given) : given;
  const Tensor impossible = equal(p, 0);
  const Tensor log_p = options.log_target ? given : log(where(impossible, 1, p));
  return reduce_terms(p * where(impossible, 0, log_p - log_q), options.reduction);
}

}  // namespace spool
