#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// What a loss does with its terms. A mean over no terms is 0.
enum class Reduction : uint8_t {
  mean,
  sum,
  none,        ///< returns them all
  batch_mean,  ///< their sum over the size of axis 0
};

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

// Classification. Scores are [classes], [batch, classes] or [batch, classes, ...], and class
// numbers have that shape without the class axis. For class numbers, the mean divides by the total
// weight of the targets that count.

struct CrossEntropyOptions {
  int64_t ignore_index = -100;  ///< targets of this class count for nothing
  double label_smoothing = 0;   ///< the share of each target that is spread over all classes
  Reduction reduction = Reduction::mean;
  Tensor weight = {};  ///< one for each class; it must not require a gradient
};

/// The targets are class numbers, or probabilities in the logits' shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {});

struct NllLossOptions {
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  Tensor weight = {};
};

/// cross_entropy for class numbers, where log_softmax has been taken already.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& targets,
                const NllLossOptions& options = {});

// The others have a term for each element. They refuse a prediction and a target whose shapes
// differ, even if they would broadcast.

/// The squared difference.
Tensor mse_loss(const Tensor& prediction, const Tensor& target, LossOptions options = {});

/// The absolute difference.
Tensor l1_loss(const Tensor& prediction, const Tensor& target, LossOptions options = {});

struct HuberOptions {
  double delta = 1;
  Reduction reduction = Reduction::mean;
};

/// Half the squared difference up to delta, and a straight line from there.
Tensor huber_loss(const Tensor& prediction, const Tensor& target, HuberOptions options = {});

struct SmoothL1Options {
  double beta = 1;
  Reduction reduction = Reduction::mean;
};

/// huber_loss over its delta, so that the straight part has a slope of 1. A beta of 0 is l1_loss.
Tensor smooth_l1_loss(const Tensor& prediction, const Tensor& target, SmoothL1Options options = {});

/// -(target * log(p) + (1 - target) * log(1 - p)), in which a logarithm is at least -100. Refuses a
/// probability outside 0 .. 1. After a sigmoid, bce_with_logits is more exact.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            LossOptions options = {});

struct BceOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight = {};      ///< a factor on each term; it broadcasts to the logits
  Tensor pos_weight = {};  ///< the same, on the part that the positive target contributes
};

/// The binary cross-entropy of sigmoid(logits), without overflow. Targets are in 0 .. 1.
Tensor bce_with_logits(const Tensor& logits, const Tensor& target, const BceOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< batch_mean gives the mean divergence of the rows
  bool log_target = false;                ///< the target holds log probabilities too
};

/// target * (log(target) - log_probabilities). A target of 0 gives 0, with zero gradient.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, KlDivOptions options = {});

struct CtcOptions {
  int64_t blank = 0;                      ///< the class that stands for no label
  Reduction reduction = Reduction::mean;  ///< mean first divides each loss by its count of labels
  bool zero_infinity = false;             ///< too few rows for the labels give 0, not infinity
};

/// Connectionist temporal classification: for each sequence, minus the log of the probability of
/// all the ways in which its rows spell its labels. log_probabilities is [rows, classes] and
/// targets is [labels], each with a LoD of as many sequences. Refuses a label that is the blank.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, CtcOptions options = {});

}  // namespace spool
