#pragma once

#include <spool/autograd/tensor.h>
#include <spool/ops/layers/pair.h>

#include <concepts>

namespace spool {

// The batch axis may be left out, and the bias is [out] or undefined. The results lie in memory
// with their channels last. All refuse channels that do not fit the weight, and an empty result.

struct Conv1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;   ///< zeros on both sides
  int64_t dilation = 1;  ///< the distance between the kernel's taps
  int64_t groups = 1;    ///< each share of the outputs sees only its share of the inputs
};

/// [batch, in, length] with a weight of [out, in / groups, kernel] gives [batch, out, length'].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Conv1dOptions options = {});

struct Conv2dOptions {
  Pair stride = 1;
  Pair padding = 0;
  Pair dilation = 1;
  int64_t groups = 1;
};

/// [batch, in, height, width] with a weight of [out, in / groups, kernel height, kernel width].
/// Each size becomes (size + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Conv2dOptions options = {});

struct ConvTranspose2dOptions {
  Pair stride = 1;
  Pair padding = 0;         ///< cropped from both sides of the result
  Pair output_padding = 0;  ///< added to its far side; less than the stride or the dilation
  Pair dilation = 1;
  int64_t groups = 1;
};

/// The transpose of conv2d, with a weight of [in, out / groups, kernel height, kernel width]. Each
/// size becomes (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        ConvTranspose2dOptions options = {});

/// The same, with the options of the conv2d that it mirrors.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const std::same_as<Conv2dOptions> auto& options) {
  return conv_transpose2d(x, weight, bias,
                          {options.stride, options.padding, 0, options.dilation, options.groups});
}

struct ConvTranspose1dOptions {
  int64_t stride = 1, padding = 0, output_padding = 0, dilation = 1, groups = 1;
};

/// The same for conv1d, with a weight of [in, out / groups, kernel].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        ConvTranspose1dOptions options = {});

namespace detail {

/// Refuses settings that no input could work with.
void check_convolution(std::string_view op, Pair kernel, const ConvTranspose2dOptions& options);

}  // namespace detail
}  // namespace spool
