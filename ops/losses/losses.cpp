// The classification losses. The others are in elementwise_losses.cpp.
#include <spool/core/kernels/fast_paths/layers/targets.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/losses/detail/loss_terms.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/shapes/indexing.h>

namespace spool {
namespace {

using detail::reduce_terms;

int class_axis(const Tensor& scores) { return scores.rank() == 1 ? 0 : 1; }

int64_t class_count(const Tensor& scores) { return scores.size(class_axis(scores)); }

// factor * log_probabilities[class], for each target. A target whose factor is 0 is left out, not
// multiplied, since its log probability may be -inf.
class NllLoss final : public Operator {
 public:
  std::string_view name() const override { return "NllLoss"; }

  Tensor forward(Inputs in) override {
    const Tensor& factors = in[2];
    axis_ = class_axis(in[0]);
    const Array classes = in[1].array().expand_dims(axis_);
    save_constant(Tensor(classes));
    save_constant(factors);
    const Array picked = kernels::gather(in[0].array(), axis_, classes).select(axis_, 0);
    return Tensor(kernels::map(Formula::chain, factors.array(), picked), factors.lod());
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor classes = saved(0);
    const Tensor factors = saved(1);
    if (is_grad_enabled()) {
      const Tensor blank = broadcast_to(zeros({}, grad.dtype()), input_shape(0));
      const Tensor scaled = factors * where(equal(factors, 0), 0, grad);
      return {scatter_add(blank, axis_, classes, expand_dims(scaled, axis_)), {}, {}};
    }
    const Array result = kernels::full(input_shape(0), 0, grad.dtype(), grad.device());
    kernels::scatter(
        result, axis_, classes.array(),
        kernels::map(Formula::chain, factors.array(), grad.array()).expand_dims(axis_));
    return {Tensor(result), {}, {}};
  }

 private:
  int axis_ = 0;
};

// -sum(weight * amount * log_probabilities) over the classes, in which 0 * -inf is 0.
Tensor expected_surprise(const Tensor& log_probabilities, const Tensor& amount,
                         const Tensor& weight) {
  const int axis = class_axis(log_probabilities);
  const Tensor scale =
      weight.defined() ? amount * align_axis(cast(weight, amount.dtype()), log_probabilities, axis)
                       : amount;
  const Tensor impossible = logical_and(equal(scale, 0), isinf(log_probabilities));
  return -sum(scale * where(impossible, 0, log_probabilities), axis);
}

Tensor soft_target_loss(const Tensor& log_probabilities, const Tensor& targets,
                        const CrossEntropyOptions& options) {
  const double smoothing = options.label_smoothing;
  const auto classes = static_cast<double>(class_count(targets));
  const Tensor smoothed =
      smoothing == 0 ? targets : targets * (1 - smoothing) + smoothing / classes;
  return reduce_terms(expected_surprise(log_probabilities, smoothed, options.weight),
                      options.reduction);
}

[[noreturn]] void refuse_target(const kernels::CheckFailure& failure, int64_t target) {
  throw IndexError("{}: the target {} is not one of the {} classes of the scores {}", failure.op,
                   target, failure.shape[failure.axis], failure.shape);
}

// The classes, their factors and the divisor, of the targets and the classes' weights, if any.
Inputs weigh_targets(const Inputs& in, std::string_view op, const Shape& scores, int axis,
                     DType dtype, int64_t ignored, bool average, const Lod& lod) {
  const Tensor& targets = in[0];
  const int64_t count = scores[axis];
  kernels::check(targets.array(), {count, {refuse_target, op, scores, axis}, ignored});
  const Tensor weights =
      in[1].defined() ? in[1] : Tensor(kernels::number(1, dtype).broadcast_to({count}));
  const auto weigh = [&] {
    const auto [classes, factors, divisor] =
        kernels::weigh_targets(targets.array(), weights.array(), ignored, average);
    return Inputs{Tensor(classes), Tensor(factors, lod), Tensor(divisor)};
  };
  return transcribing() ? transcribe("WeighTargets", {targets, weights}, {ignored, average}, weigh)
                        : weigh();
}

Tensor class_target_loss(std::string_view op, const Tensor& log_probabilities,
                         const Tensor& targets, const CrossEntropyOptions& options) {
  const int64_t count = class_count(log_probabilities);
  const DType dtype = log_probabilities.dtype();
  const Tensor wide = to(cast(targets, DType::i64), log_probabilities.device());
  const bool average = options.reduction == Reduction::mean;
  const Inputs weighed = detail::as_one_call(
      {wide, options.weight.defined() ? cast(options.weight, dtype) : Tensor()},
      [](const auto&... all) { return weigh_targets(all...); }, op, log_probabilities.shape(),
      class_axis(log_probabilities), dtype, options.ignore_index, average,
      detail::paired_lod(op, log_probabilities.lod(), targets.lod()));
  Tensor terms = perform<NllLoss>({log_probabilities, weighed[0], weighed[1]});
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    const Tensor each = smoothing / static_cast<double>(count) / weighed[2];
    const Tensor spread_out = expected_surprise(log_probabilities, each, options.weight);
    terms = terms * (1 - smoothing) + where(equal(wide, options.ignore_index), 0, spread_out);
  }
  return average ? sum(terms) : reduce_terms(terms, options.reduction);
}

void check_classification(std::string_view op, const Tensor& scores, const Tensor& targets,
                          const Tensor& weight, bool takes_soft) {
  detail::require_floating(op, scores);
  detail::require_defined(op, targets);
  if (scores.rank() == 0) throw ShapeError("{}: the scores have rank 0, so no axis of classes", op);
  const Shape rows = scores.shape().without_axis(class_axis(scores));
  if (class_count(scores) == 0 && rows.numel() > 0)
    throw ShapeError("{}: the scores {} have no classes", op, scores.shape());
  const bool soft = takes_soft && is_floating(targets.dtype());
  if (soft ? targets.shape() != scores.shape()
           : targets.shape() != rows || !is_integer(targets.dtype())) {
    throw ShapeError(
        "{}: the targets are {} {}, but the scores {} take integer classes {}{}", op,
        targets.dtype(), targets.shape(), scores.shape(), rows,
        takes_soft ? fmt::format(" or floating probabilities {}", scores.shape()) : "");
  }
  detail::paired_lod(op, scores.lod(), targets.lod());

  detail::check_reaches(op, targets, scores);
  if (!weight.defined()) return;
  detail::check_reaches(op, weight, scores);
  if (weight.shape() != Shape{class_count(scores)}) {
    throw ShapeError("{}: the weight is {}, but the scores {} have {} classes", op, weight.shape(),
                     scores.shape(), class_count(scores));
  }
  if (weight.requires_grad())
    throw TapeError("{}: the class weights have no gradient. Pass weight.detach().", op);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  if (detail::has_16_bits(logits)) {
    return detail::in_float32(
        logits, [&](const Tensor& wide) { return cross_entropy(wide, targets, options); });
  }
  check_classification("cross_entropy", logits, targets, options.weight, true);
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    throw ValueError("cross_entropy: label_smoothing is {}; it must be in 0 .. 1",
                     options.label_smoothing);
  }
  const Tensor log_probabilities = log_softmax(logits, class_axis(logits));
  if (is_floating(targets.dtype())) return soft_target_loss(log_probabilities, targets, options);
  return class_target_loss("cross_entropy", log_probabilities, targets, options);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& targets,
                const NllLossOptions& options) {
  if (detail::has_16_bits(log_probabilities)) {
    return detail::in_float32(log_probabilities,
                              [&](const Tensor& wide) { return nll_loss(wide, targets, options); });
  }
  check_classification("nll_loss", log_probabilities, targets, options.weight, false);
  return class_target_loss("nll_loss", log_probabilities, targets,
                           {options.ignore_index, 0, options.reduction, options.weight});
}

detail::Entries detail::loss_ops() {
  const auto classified = [](const Tensor& logits) {
    const Tensor targets = clamp(arange(logits.size(0)), 0, logits.size(-1) - 1);
    return cross_entropy(logits, targets, {.ignore_index = 1, .reduction = Reduction::none});
  };
  return {{"NllLoss",
           "dx = zeros, with -g * weight at each target's class",
           {{classified, {{4, 3}}}, {classified, {{0, 3}}}}}};
}

}  // namespace spool
