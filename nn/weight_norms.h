#pragma once

#include <spool/nn/module.h>

#include <optional>
#include <string>

namespace spool::nn {

// Transforms for Module::attach. Their keys are those of torch.nn.utils.weight_norm and
// spectral_norm. Attach them before making the optimizer; Module::merge takes them off.

/// Splits a parameter into a direction, "weight_v", and a length for each index of `axis`,
/// "weight_g". Its value stays as it is.
void weight_norm(Module& module, const std::string& path = "weight", int axis = 0);

struct SpectralNormOptions {
  int64_t iterations = 1;  ///< of the power method, in each call in training mode
  /// The axis of the matrix's rows. By default 1 for a transposed convolution, and otherwise 0.
  std::optional<int> axis = {};
};

/// Divides a parameter, "weight_orig", by its largest singular value. The buffers "weight_u" and
/// "weight_v" follow that value's vectors.
void spectral_norm(Module& module, const std::string& path = "weight",
                   SpectralNormOptions options = {});

}  // namespace spool::nn
