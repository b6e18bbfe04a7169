// The losses that have a term for each element.
#include <spool/ops/detail/family.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/losses/detail/loss_terms.h>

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

// An Operator, since the gradient has to go on pulling where a logarithm is cut off.
struct BinaryCrossEntropy final : Operator {
  std::string_view name() const override { return "BinaryCrossEntropy"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return lerp(surprise(log1p(-in[0])), surprise(log(in[0])), in[1]);
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor p = saved(0);
    return {needs_grad(0) ? chain_divide(chain(grad, p - saved(1)), clamp_min(p * (1 - p), 1e-12))
                          : Tensor(),
            needs_grad(1) ? chain(grad, surprise(log(p)) - surprise(log1p(-p))) : Tensor()};
  }

  static Tensor surprise(const Tensor& logarithm) { return clamp_max(0 - logarithm, 100); }
};

// x^2 / 2 up to delta, and from there on a straight line.
class Huber final : public Operator {
 public:
  explicit Huber(double delta) : delta_(delta) {}

  std::string_view name() const override { return "Huber"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    const Array delta = kernels::number(delta_, in[0].dtype());
    return Tensor(kernels::map(Formula::huber, in[0].array(), delta), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override {
    return {chain(grad, clamp(saved(0), -delta_, delta_))};
  }

 private:
  double delta_;
};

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
  return reduce_terms(perform<Huber>({error}, options.delta), options.reduction);
}

Tensor smooth_l1_loss(const Tensor& prediction, const Tensor& target, SmoothL1Options options) {
  const auto [beta, reduction] = options;
  if (!(beta >= 0)) throw ValueError("smooth_l1_loss: beta is {}; it must be at least 0", beta);
  const Tensor error = prediction_error("smooth_l1_loss", prediction, target);
  if (beta == 0) return reduce_terms(abs(error), reduction);
  return reduce_terms(perform<Huber>({error}, beta), reduction) / beta;
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            LossOptions options) {
  const auto [p, share] = compared_pair("binary_cross_entropy", probabilities, target);
  detail::refuse_any((p < 0) | (p > 1),
                     "binary_cross_entropy: a probability is outside 0 .. 1. For logits, use "
                     "bce_with_logits.");
  return reduce_terms(perform<BinaryCrossEntropy>({p, share}), options.reduction);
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

detail::Entries detail::elementwise_loss_ops() {
  const auto terms = [](const Tensor& logits, const Tensor& target) {
    return binary_cross_entropy(sigmoid(logits), target, {Reduction::none});
  };
  const auto huber = [](const Tensor& prediction, const Tensor& target) {
    return huber_loss(prediction, target, {0.8, Reduction::none});
  };
  return {{"Huber",
           "dx = g * clamp(x, -delta, delta)",
           {{huber, {{3, 4}, {3, 4}}}, {huber, {{0}, {0}}}}},
          {"BinaryCrossEntropy",
           "dp = g * (p - t) / (p * (1 - p)), dt = g * (log(1 - p) - log(p))",
           {{terms, {{3, 4}, {3, 4}}, {0.1, 0.9}}, {terms, {{0, 2}, {0, 2}}, {0.1, 0.9}}}}};
}

}  // namespace spool
