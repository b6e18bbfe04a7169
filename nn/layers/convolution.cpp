#include <spool/nn/layers/convolution.h>
#include <spool/nn/lora.h>
#include <spool/ops/binary.h>
#include <spool/ops/expand.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/views.h>

#include <cmath>

namespace spool::nn {

Convolution::Convolution(std::string_view name, int64_t in, int64_t out, const Shape& kernel,
                         const ConvTranspose2dOptions& options, bool has_bias, bool is_transposed) {
  spool::detail::check_convolution(name, {kernel[0], kernel[-1]}, options);
  if (in < 0 || out < 0)
    throw ShapeError("{}: the counts of channels, {} and {}, must not be negative", name, in, out);
  if (in % options.groups != 0 || out % options.groups != 0) {
    throw ShapeError("{}: {} channels in and {} out do not both split into {} groups", name, in,
                     out, options.groups);
  }
  const Shape filter = kernel.with_axis(0, (is_transposed ? out : in) / options.groups);
  const auto add_drawn = [&](const std::string& key, const Shape& shape) {
    const double bound = filter.numel() > 0 ? 1 / std::sqrt(filter.numel()) : 0;
    return parameter(key, shape, [&] { return (2 * rand(shape) - 1) * bound; });
  };
  weight = add_drawn("weight", filter.with_axis(0, is_transposed ? in : out));
  if (has_bias) bias = add_drawn("bias", {out});
}

Conv1d::Conv1d(int64_t in, int64_t out, int64_t kernel, Conv1dLayerOptions options)
    : Convolution("Conv1d", in, out, {kernel},
                  {options.stride, options.padding, 0, options.dilation, options.groups},
                  options.bias, false),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

Conv2d::Conv2d(int64_t in, int64_t out, Pair kernel, Conv2dLayerOptions options)
    : Convolution("Conv2d", in, out, {kernel.height, kernel.width},
                  {options.stride, options.padding, 0, options.dilation, options.groups},
                  options.bias, false),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

Tensor Conv2d::forward(const Tensor& x) {
  require_not_moved();
  const LowRank* update = options_.groups == 1 ? transform_of<LowRank>(weight) : nullptr;
  if (!update) return conv2d(x, value_of(weight), value_of(bias), options_);
  const Tensor y = conv2d(x, weight, value_of(bias), options_);
  const Tensor few = conv2d(x, reshape(update->a, weight.shape().with_size(0, -1)), {}, options_);
  return y + cast(conv2d(few * update->scale, expand_dims(update->b, {2, 3})), y.dtype());
}

Conv3d::Conv3d(int64_t in, int64_t out, Triple kernel, Conv3dLayerOptions options)
    : Convolution("Conv3d", in, out, {kernel.depth, kernel.height, kernel.width},
                  {.groups = options.groups}, options.bias, false),
      options_{options.stride, options.padding, options.dilation, options.groups} {
  spool::detail::check_conv3d("Conv3d", kernel, options_);
}

ConvTranspose1d::ConvTranspose1d(int64_t in, int64_t out, int64_t kernel,
                                 ConvTranspose1dLayerOptions options)
    : Convolution("ConvTranspose1d", in, out, {kernel},
                  {options.stride, options.padding, options.output_padding, options.dilation,
                   options.groups},
                  options.bias, true),
      options_{options.stride, options.padding, options.output_padding, options.dilation,
               options.groups} {}

ConvTranspose2d::ConvTranspose2d(int64_t in, int64_t out, Pair kernel,
                                 ConvTranspose2dLayerOptions options)
    : Convolution("ConvTranspose2d", in, out, {kernel.height, kernel.width},
                  {options.stride, options.padding, options.output_padding, options.dilation,
                   options.groups},
                  options.bias, true),
      options_{options.stride, options.padding, options.output_padding, options.dilation,
               options.groups} {}

}  // namespace spool::nn
