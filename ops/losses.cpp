#include <spool/core/kernels/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/indexing.h>
#include <spool/ops/losses.h>
#include <spool/ops/softmax.h>

namespace spool {
namespace {

int class_axis(const Tensor& scores) { return scores.rank() == 1 ? 0 : 1; }

Tensor reduce(const Tensor& terms, Reduction reduction) {
  if (reduction == Reduction::none) return terms;
  return reduction == Reduction::sum || terms.numel() == 0 ? sum(terms) : mean(terms);
}

void require_same_shape(std::string_view op, const Tensor& prediction, const Tensor& target) {
  if (prediction.shape() != target.shape()) {
    throw ShapeError(
        "{}: the prediction is {} but the target is {}. Reshape one: broadcasting would "
        "compare each row with every other.",
        op, prediction.shape(), target.shape());
  }
  detail::paired_lod(op, prediction.lod(), target.lod());
}

// -share * log_probabilities[class], for each target. A target with no share is left out, not
// multiplied, since its log probability may be -inf.
class NllLoss final : public Operator {
 public:
  std::string_view name() const override { return "NllLoss"; }

  Tensor forward(Inputs in) override {
    const Tensor& share = in[2];
    axis_ = class_axis(in[0]);
    const Tensor classes = expand_dims(in[1], axis_);
    save_constant(classes);
    save_constant(share);
    return where(equal(share, 0), 0, -share * squeeze(gather(in[0], axis_, classes), axis_));
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor blank = broadcast_to(zeros({}, grad.dtype()), input_shape(0));
    return {scatter_add(blank, axis_, saved(0), expand_dims(-saved(1) * grad, axis_)), {}, {}};
  }

 private:
  int axis_ = 0;
};

// -sum(weight * amount * log_probabilities) over the classes, in which 0 * -inf is 0.
Tensor expected_surprise(const Tensor& log_probabilities, const Operand& amount,
                         const Tensor& weight) {
  const int axis = class_axis(log_probabilities);
  const Tensor scale = amount * (weight.defined() ? align_axis(weight, log_probabilities, axis)
                                                  : ones({}, log_probabilities.dtype()));
  const Tensor impossible = logical_and(equal(scale, 0), isinf(log_probabilities));
  return -sum(scale * where(impossible, 0, log_probabilities), axis);
}

Tensor soft_cross_entropy(const Tensor& log_probabilities, const Tensor& targets,
                          const CrossEntropyOptions& options) {
  const double smoothing = options.label_smoothing;
  const auto classes = static_cast<double>(log_probabilities.size(class_axis(targets)));
  const Tensor smoothed =
      smoothing == 0 ? targets : targets * (1 - smoothing) + smoothing / classes;
  return reduce(expected_surprise(log_probabilities, smoothed, options.weight), options.reduction);
}

Tensor hard_cross_entropy(const Tensor& log_probabilities, const Tensor& targets,
                          const CrossEntropyOptions& options) {
  const int64_t count = log_probabilities.size(class_axis(log_probabilities));
  const Tensor counted = not_equal(targets, options.ignore_index);
  const Tensor classes = where(counted, cast(targets, DType::i64), 0);
  if (const auto stray = kernels::find_out_of_range(classes.array(), count)) {
    throw IndexError("cross_entropy: the target {} is not one of the {} classes of the logits {}",
                     *stray, count, log_probabilities.shape());
  }

  Tensor share = cast(counted, log_probabilities.dtype());
  if (options.weight.defined()) {
    share = share * reshape(index_select(cast(options.weight, share.dtype()), 0, flatten(classes)),
                            classes.shape());
  }
  Tensor terms = record<NllLoss>({log_probabilities, classes, share});
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    const Tensor uniform = expected_surprise(
        log_probabilities, smoothing / static_cast<double>(count), options.weight);
    terms = terms * (1 - smoothing) + where(counted, uniform, 0);
  }
  if (options.reduction != Reduction::mean) return reduce(terms, options.reduction);
  const auto total = sum(share).item<double>();
  return sum(terms) / (total == 0 ? 1 : total);
}

void check_cross_entropy(const Tensor& logits, const CrossEntropyOptions& options) {
  detail::require_floating("cross_entropy", logits);
  if (logits.rank() == 0)
    throw ShapeError("cross_entropy: the logits have rank 0, so no axis of classes");
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    throw ValueError("cross_entropy: label_smoothing is {}; it must be in 0 .. 1",
                     options.label_smoothing);
  }
  if (!options.weight.defined()) return;
  if (options.weight.shape() != Shape{logits.size(class_axis(logits))}) {
    throw ShapeError("cross_entropy: the weight is {}, but the logits {} have {} classes",
                     options.weight.shape(), logits.shape(), logits.size(class_axis(logits)));
  }
  if (options.weight.requires_grad())
    throw TapeError("cross_entropy: the class weights have no gradient. Pass weight.detach().");
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  check_cross_entropy(logits, options);
  const int axis = class_axis(logits);
  const bool soft = is_floating(targets.dtype());
  if (targets.dtype() == DType::boolean ||
      targets.shape() != (soft ? logits.shape() : logits.shape().without_axis(axis))) {
    throw ShapeError(
        "cross_entropy: the targets are {0} {1}, but the logits {2} take integer classes {3} or "
        "floating probabilities {2}",
        targets.dtype(), targets.shape(), logits.shape(), logits.shape().without_axis(axis));
  }
  detail::paired_lod("cross_entropy", logits.lod(), targets.lod());
  return (soft ? soft_cross_entropy : hard_cross_entropy)(log_softmax(logits, axis), targets,
                                                          options);
}

Tensor mse_loss(const Tensor& prediction, const Tensor& target, LossOptions options) {
  require_same_shape("mse_loss", prediction, target);
  return reduce(square(detail::to_floating(prediction) - target), options.reduction);
}

detail::Entries detail::loss_ops() {
  const auto classified = [](const Tensor& logits) {
    const Tensor targets = clamp(arange(logits.size(0)), 0, logits.size(-1) - 1);
    return cross_entropy(logits, targets, {.ignore_index = 1, .reduction = Reduction::none});
  };
  return {{"NllLoss",
           "dx = zeros, with -g * share at each target's class",
           {{classified, {{4, 3}}}, {classified, {{0, 3}}}}}};
}

}  // namespace spool
