#include <spool/ops/detail/family.h>
#include <spool/ops/layers/convolution.h>
#include <spool/ops/layers/pooling.h>
#include <spool/ops/layers/volumes.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/joins.h>

namespace spool {
namespace {

Pair in_plane(Triple x) { return {x.height, x.width}; }
int64_t on_axis(Triple x, int axis) {
  return axis == -3 ? x.depth : axis == -2 ? x.height : x.width;
}

void check_triple(std::string_view op, std::string_view name, Triple value, int64_t least) {
  for (const int axis : {-3, -2, -1}) detail::check_setting(op, name, on_axis(value, axis), least);
}

// x with a batch axis, and with no LoD, unless a kernel cannot lie in it.
Tensor as_volumes(std::string_view op, const Tensor& x, Triple kernel, Triple padding,
                  Triple dilation) {
  detail::require_floating(op, x);
  if (x.rank() != 4 && x.rank() != 5)
    throw ShapeError(
        "{}: the input {} must be [batch, channels, depth, height, width], with or without the "
        "batch",
        op, x.shape());
  for (const int axis : {-3, -2, -1}) {
    const int64_t span = (on_axis(kernel, axis) - 1) * on_axis(dilation, axis) + 1;
    if (x.size(axis) > 0 && span <= x.size(axis) + 2 * on_axis(padding, axis)) continue;
    throw ShapeError(
        "{}: the kernel does not fit the input {}: it spans {} on axis {}, which has size {} and a "
        "padding of {}",
        op, x.shape(), span, axis, x.size(axis), on_axis(padding, axis));
  }
  const Tensor plain = x.lod().empty() ? x : with_lod(x, {});
  return x.rank() == 4 ? expand_dims(plain, 0) : plain;
}

Tensor volumes_like(const Tensor& x, const Tensor& y) {
  return as_result(x.rank() == 4 ? squeeze(y, 0) : x.lod().empty() ? y : with_lod(y, x.lod()));
}

// A box's largest element and its mean are those of its planes'.
Tensor pool_volumes(std::string_view op, Tensor (*pool)(const Tensor&, Pair, Pool2dOptions),
                    const Tensor& x, Triple kernel, const Pool3dOptions& options) {
  const Triple stride = options.stride.value_or(kernel), padding = options.padding;
  check_triple(op, "kernel size", kernel, 1);
  check_triple(op, "stride", stride, 1);
  check_triple(op, "padding", padding, 0);
  for (const int axis : {-3, -2, -1}) {
    if (on_axis(padding, axis) > on_axis(kernel, axis) / 2)
      throw ValueError(
          "{}: the padding is {} on axis {}; it must be at most half the kernel size, {}", op,
          on_axis(padding, axis), axis, on_axis(kernel, axis));
  }
  const Tensor all = as_volumes(op, x, options.ceil_mode ? 1 : kernel, padding, 1);
  const Tensor planes = pool(flatten(all, 1, 2), in_plane(kernel),
                             {in_plane(stride), in_plane(padding), options.ceil_mode});
  const Tensor lines = flatten(unflatten(planes, 1, {all.size(1), all.size(2)}), 3);
  const Tensor y =
      pool(lines, {kernel.depth, 1}, {{stride.depth, 1}, {padding.depth, 0}, options.ceil_mode});
  return volumes_like(x, unflatten(y, 3, {planes.size(2), planes.size(3)}));
}

}  // namespace

void detail::check_conv3d(std::string_view op, Triple kernel, const Conv3dOptions& options) {
  check_triple(op, "kernel size", kernel, 1);
  check_triple(op, "stride", options.stride, 1);
  check_triple(op, "padding", options.padding, 0);
  check_triple(op, "dilation", options.dilation, 1);
  check_setting(op, "count of groups", options.groups, 1);
}

// The planes of the result are a batch of images, and the taps along the depth are more channels.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, Conv3dOptions options) {
  detail::require_floating("conv3d", weight);
  if (weight.rank() != 5)
    throw ShapeError("conv3d: the weight {} must be [out, in / groups, depth, height, width]",
                     weight.shape());
  const Triple kernel(weight.size(2), weight.size(3), weight.size(4));
  const auto& [stride, padding, dilation, groups] = options;
  detail::check_conv3d("conv3d", kernel, options);
  Tensor all = as_volumes("conv3d", x, kernel, padding, dilation);
  if (all.size(1) != weight.size(1) * groups || weight.size(0) % groups != 0)
    throw ShapeError(
        "conv3d: the channels of the input {} and the weight {} do not fit, in {} groups",
        x.shape(), weight.shape(), groups);
  if (bias.defined() && bias.shape() != Shape{weight.size(0)})
    throw ShapeError("conv3d: the bias is {}; the weight {} needs [{}]", bias.shape(),
                     weight.shape(), weight.size(0));

  if (padding.depth > 0) all = pad(all, 2, padding.depth, padding.depth);
  const int64_t starts = all.size(2) - (kernel.depth - 1) * dilation.depth;
  Inputs taps;
  for (int64_t tap = 0; tap < kernel.depth; ++tap) {
    const int64_t first = tap * dilation.depth;
    taps.push_back(transpose(slice(all, 2, first, first + starts, stride.depth), 1, 2));
  }
  const Tensor planes =
      conv2d(flatten(flatten(stack(taps, 3), 2, 3), 0, 1), flatten(weight, 1, 2), bias,
             {in_plane(stride), in_plane(padding), in_plane(dilation), groups});
  return volumes_like(x, transpose(unflatten(planes, 0, {all.size(0), taps[0].size(1)}), 1, 2));
}

Tensor max_pool3d(const Tensor& x, Triple kernel, Pool3dOptions options) {
  return pool_volumes("max_pool3d", max_pool2d, x, kernel, options);
}

Tensor avg_pool3d(const Tensor& x, Triple kernel, Pool3dOptions options) {
  return pool_volumes("avg_pool3d", avg_pool2d, x, kernel, options);
}

}  // namespace spool
