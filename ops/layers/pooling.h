#pragma once

#include <spool/autograd/tensor.h>
#include <spool/ops/layers/pair.h>

#include <optional>

namespace spool {

// The 1-D forms take floating tensors of [batch, channels, length], and the 2-D forms of
// [batch, channels, height, width]. The batch axis may be left out. They refuse an empty image, and
// a kernel that is larger than the padded input.

struct Pool1dOptions {
  std::optional<int64_t> stride = {};  ///< the kernel's size, unless it is given
  int64_t padding = 0;                 ///< on both sides; at most half the kernel
  bool ceil_mode = false;              ///< keeps a last window that overhangs the input
};

struct Pool2dOptions {
  detail::OptionalPair stride = {};
  Pair padding = 0;
  bool ceil_mode = false;
};

/// The padding never wins, a NaN always does, and the gradient goes to the first of equals.
Tensor max_pool1d(const Tensor& x, int64_t kernel, Pool1dOptions options = {});
Tensor max_pool2d(const Tensor& x, Pair kernel, Pool2dOptions options = {});

/// The padding counts, as zeros.
Tensor avg_pool1d(const Tensor& x, int64_t kernel, Pool1dOptions options = {});
Tensor avg_pool2d(const Tensor& x, Pair kernel, Pool2dOptions options = {});

/// Averages over windows that are laid out to give the result this size.
Tensor adaptive_avg_pool1d(const Tensor& x, int64_t size);
Tensor adaptive_avg_pool2d(const Tensor& x, Pair size);

/// The mean of each channel: [batch, channels].
Tensor global_avg_pool1d(const Tensor& x);
Tensor global_avg_pool2d(const Tensor& x);

}  // namespace spool
