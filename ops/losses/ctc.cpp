#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/losses/detail/loss_terms.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/sequences/detail/timeline.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>

#include <algorithm>
#include <limits>

namespace spool {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

void check_ctc(const Tensor& log_probabilities, const Tensor& targets, int64_t blank) {
  detail::require_floating("ctc_loss", log_probabilities);
  detail::check_reaches("ctc_loss", targets, log_probabilities);
  const Shape& shape = log_probabilities.shape();
  if (shape.rank() != 2 || targets.rank() != 1) {
    throw ShapeError(
        "ctc_loss: the log probabilities are {} and the targets {}, not [rows, "
        "classes] and [labels]",
        shape, targets.shape());
  }
  const size_t inputs = detail::sequence_offsets("ctc_loss", log_probabilities).size() - 1;
  const size_t outputs = detail::sequence_offsets("ctc_loss", targets).size() - 1;
  if (inputs != outputs) {
    throw LodError("ctc_loss: the log probabilities have {} sequences, but the targets {}", inputs,
                   outputs);
  }
  if (blank < 0 || blank >= shape[1])
    throw ValueError("ctc_loss: the blank is {}, but there are {} classes", blank, shape[1]);
  detail::refuse_any(equal(detail::checked_indices("ctc_loss", targets, shape, 1), blank),
                     "ctc_loss: a label is the blank. Number the labels around it, or set .blank.");
}

// Column s of `labels` is a sequence's label number s, counted from 1. Column s of the result is
// the log probability that all of its rows spell just its first s labels.
Tensor spelling_odds(const Tensor& log_probabilities, const Tensor& labels, int64_t blank) {
  const detail::Timeline timeline(log_probabilities, false);
  const std::vector<int64_t> running = timeline.steps().lengths()[0];
  const auto by_step = [&](const Tensor& rows) {
    if (running.empty()) return std::vector<Tensor>();
    return split(timeline.to_steps(rows, false), running);
  };
  const Tensor beside_rows = with_lod(sequence_expand(labels, log_probabilities), {});
  const std::vector<Tensor> label_odds = by_step(gather(log_probabilities, 1, beside_rows));
  const std::vector<Tensor> blank_odds = by_step(slice(log_probabilities, 1, blank, blank + 1));

  // The ways so far that end in a blank, that end in label s, and both together.
  Tensor in_label = full(labels.shape(), never, log_probabilities.dtype());
  Tensor in_blank = pad(in_label, 1, 1, -1, 0);
  Tensor either = in_blank;
  Tensor is_doubled = timeline.sort(equal(labels, roll(labels, -1, 1)));  // which needs a blank
  std::vector<Tensor> ended;
  for (size_t step = 0; step < running.size(); ++step) {
    if (running[step] < either.size(0)) {
      ended.push_back(slice(either, 0, running[step], either.size(0)));
      for (Tensor* state : {&in_label, &in_blank, &either, &is_doubled})
        *state = slice(*state, 0, 0, running[step]);
    }
    const Tensor moving_on = pad(where(is_doubled, in_blank, either), 1, 1, -1, never);
    in_label = logaddexp(in_label, moving_on) + label_odds[step];
    in_blank = either + blank_odds[step];
    either = logaddexp(in_blank, in_label);
  }
  ended.push_back(either);
  std::ranges::reverse(ended);
  return timeline.unsort(concat(ended));
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, CtcOptions options) {
  if (detail::has_16_bits(log_probabilities)) {
    return detail::in_float32(log_probabilities,
                              [&](const Tensor& wide) { return ctc_loss(wide, targets, options); });
  }
  check_ctc(log_probabilities, targets, options.blank);
  const UseDevice here(log_probabilities.device());
  const Tensor wide = to(cast(targets, DType::i64), log_probabilities.device());
  const Tensor labels =
      pad(with_lod(sequence_pad(wide, options.blank), {}), 1, 1, 0, options.blank);
  const Tensor counts = with_lod(sequence_lengths(wide), {});

  const Tensor odds = spelling_odds(log_probabilities, labels, options.blank);
  Tensor losses = -squeeze(gather(odds, 1, expand_dims(counts, 1)), 1);
  if (options.zero_infinity) losses = where(isinf(losses), 0, losses);
  if (options.reduction == Reduction::mean) losses = losses / maximum(counts, 1);
  return detail::reduce_terms(losses, options.reduction);
}

}  // namespace spool
