#include <spool/nn/layers/convolution.h>
#include <spool/nn/lora.h>
#include <spool/ops/binary.h>
#include <spool/ops/expand.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/views.h>

#include <cmath>

namespace spool::nn {
namespace {

void check_conv_layer(std::string_view layer, int64_t in, int64_t out, Pair kernel,
                      const ConvTranspose2dOptions& options) {
  spool::detail::check_convolution(layer, kernel, options);
  if (in < 0 || out < 0) {
    throw ShapeError("{}: the counts of channels, {} and {}, must not be negative", layer, in, out);
  }
  if (in % options.groups != 0 || out % options.groups != 0) {
    throw ShapeError("{}: {} channels in and {} out do not both split into {} groups", layer, in,
                     out, options.groups);
  }
}

Tensor draw_for_filters(const Shape& shape, const Shape& weight) {
  const int64_t fan_in = weight.without_axis(0).numel();
  return (2 * rand(shape) - 1) * (fan_in > 0 ? 1 / std::sqrt(fan_in) : 0);
}

}  // namespace

Conv1d::Conv1d(int64_t in, int64_t out, int64_t kernel, Conv1dLayerOptions options)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  check_conv_layer("Conv1d", in, out, kernel,
                   {options.stride, options.padding, 0, options.dilation, options.groups});
  const Shape shape = {out, in / options.groups, kernel};
  weight = parameter("weight", shape, [&] { return draw_for_filters(shape, shape); });
  if (options.bias) bias = parameter("bias", {out}, [&] { return draw_for_filters({out}, shape); });
}

Conv2d::Conv2d(int64_t in, int64_t out, Pair kernel, Conv2dLayerOptions options)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  check_conv_layer("Conv2d", in, out, kernel,
                   {options.stride, options.padding, 0, options.dilation, options.groups});
  const Shape shape = {out, in / options.groups, kernel.height, kernel.width};
  weight = parameter("weight", shape, [&] { return draw_for_filters(shape, shape); });
  if (options.bias) bias = parameter("bias", {out}, [&] { return draw_for_filters({out}, shape); });
}

Tensor Conv2d::forward(const Tensor& x) {
  require_not_moved();
  const LowRank* update = options_.groups == 1 ? transform_of<LowRank>(weight) : nullptr;
  if (!update) return conv2d(x, value_of(weight), value_of(bias), options_);
  const Tensor y = conv2d(x, weight, value_of(bias), options_);
  const Tensor few = conv2d(x, reshape(update->a, weight.shape().with_size(0, -1)), {}, options_);
  return y + cast(conv2d(few * update->scale, expand_dims(update->b, {2, 3})), y.dtype());
}

ConvTranspose1d::ConvTranspose1d(int64_t in, int64_t out, int64_t kernel,
                                 ConvTranspose1dLayerOptions options)
    : options_{options.stride, options.padding, options.output_padding, options.dilation,
               options.groups} {
  check_conv_layer(
      "ConvTranspose1d", in, out, kernel,
      {options.stride, options.padding, options.output_padding, options.dilation, options.groups});
  const Shape shape = {in, out / options.groups, kernel};
  weight = parameter("weight", shape, [&] { return draw_for_filters(shape, shape); });
  if (options.bias) bias = parameter("bias", {out}, [&] { return draw_for_filters({out}, shape); });
}

ConvTranspose2d::ConvTranspose2d(int64_t in, int64_t out, Pair kernel,
                                 ConvTranspose2dLayerOptions options)
    : options_{options.stride, options.padding, options.output_padding, options.dilation,
               options.groups} {
  check_conv_layer("ConvTranspose2d", in, out, kernel, options_);
  const Shape shape = {in, out / options.groups, kernel.height, kernel.width};
  weight = parameter("weight", shape, [&] { return draw_for_filters(shape, shape); });
  if (options.bias) bias = parameter("bias", {out}, [&] { return draw_for_filters({out}, shape); });
}

}  // namespace spool::nn
