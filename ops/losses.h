#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// What a loss does with its terms: averages them, adds them, or returns them all.
enum class Reduction : uint8_t { mean, sum, none };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

struct CrossEntropyOptions {
  int64_t ignore_index = -100;  ///< targets of this class count for nothing
  double label_smoothing = 0;   ///< the share of each target that is spread over all classes
  Reduction reduction = Reduction::mean;
  Tensor weight = {};  ///< one for each class; it must not require a gradient
};

/// Logits are [classes], [batch, classes] or [batch, classes, ...]. Targets are class numbers, in
/// that shape without the class axis, or probabilities in that very shape. The mean over no targets
/// is 0.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {});

/// The squared difference. It refuses shapes that differ, even if they would broadcast.
Tensor mse_loss(const Tensor& prediction, const Tensor& target, LossOptions options = {});

}  // namespace spool
