// Each form of a convolution is a matrix product on an overlapping view of the padded images,
// unless it suits Winograd's method.
#include <spool/core/kernels/cpu/product/finisher.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace spool::detail::kernels::cpu {
namespace {

// Along one axis of an image, tap k of window i lies at first + i * stride + k * dilation.
struct Sweep {
  int64_t first, windows, stride, taps, dilation;
};

Sweep sweep_of(const ConvAxis& axis) {
  return {-axis.padding, axis.output, axis.stride, axis.kernel, axis.dilation};
}

// The zeros that an axis needs on either side.
struct Margin {
  int64_t before, after;

  static Margin to_reach(int64_t lowest, int64_t highest, int64_t size) {
    return {std::max<int64_t>(-lowest, 0), std::max<int64_t>(highest + 1 - size, 0)};
  }
};

Margin forward_margin(const ConvAxis& axis) {
  const int64_t reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation;
  return Margin::to_reach(-axis.padding, reach - axis.padding, axis.input);
}

Margin transposed_margin(const ConvAxis& axis) {
  return Margin::to_reach((axis.padding - (axis.kernel - 1) * axis.dilation) / axis.stride,
                          (axis.input - 1 + axis.padding) / axis.stride, axis.output);
}

Array channels_last(const Array& images) { return images.permute({0, 2, 3, 1}); }

// Images that lie channels-last, with a margin of zeros.
class PaddedImages {
 public:
  PaddedImages(const Array& images, Margin rows, Margin columns)
      : pixels_(pad(channels_last(images), rows, columns)),
        spacing_(pixels_.is_row_major() ? pixels_.size(3) : pixels_.size(3) + gap),
        top_(rows.before),
        left_(columns.before) {}

  /// [groups, batch, window rows, window columns, tap rows, tap columns, channels]
  Array patches(const Sweep& rows, const Sweep& columns, int64_t groups, int64_t channels) const {
    const int64_t across = spacing_;
    const int64_t down = pixels_.size(2) * across;
    // A step that is never taken may be large enough to overflow.
    const auto step = [](int64_t count, int64_t pixels, int64_t stride) {
      return count > 1 ? pixels * stride : 0;
    };
    return pixels_.view(
        {groups, pixels_.size(0), rows.windows, columns.windows, rows.taps, columns.taps, channels},
        {channels, pixels_.size(1) * down, step(rows.windows, rows.stride, down),
         step(columns.windows, columns.stride, across), step(rows.taps, rows.dilation, down),
         step(columns.taps, columns.dilation, across), 1},
        (top_ + rows.first) * down + (left_ + columns.first) * across);
  }

 private:
  // Pixels that lay a power of two apart would crowd each other out of the first-level cache.
  static constexpr int64_t gap = 16;

  static Array pad(const Array& pixels, Margin rows, Margin columns) {
    const int64_t height = pixels.size(1);
    const int64_t width = pixels.size(2);
    const Shape shape = pixels.shape()
                            .with_size(1, rows.before + height + rows.after)
                            .with_size(2, columns.before + width + columns.after);
    if (shape == pixels.shape()) return contiguous(pixels);
    const int64_t channels = shape[3];
    Array padded =
        Array(shape.with_size(3, channels + (channels % 128 == 0 ? gap : 0)), pixels.dtype())
            .slice(3, 0, channels);
    const Array middle = padded.slice(1, rows.before, height);
    fill(padded.slice(1, 0, rows.before), 0);
    fill(padded.slice(1, rows.before + height, rows.after), 0);
    fill(middle.slice(2, 0, columns.before), 0);
    fill(middle.slice(2, columns.before + width, columns.after), 0);
    copy(middle.slice(2, columns.before, width), pixels);
    return padded;
  }

  Array pixels_;
  int64_t spacing_, top_, left_;
};

// How the channels are shared out. Groups of one channel in and one out would each fill a single
// lane of a vector, so they run side by side instead, as the columns of one group.
struct Grouping {
  Grouping(int64_t in, int64_t out, int64_t groups)
      : depthwise(groups > 1 && in == groups && out == groups), count(depthwise ? 1 : groups) {}

  /// [a, b, c, channels] as [groups, a, b, c, channels of a group], without a copy.
  Array split(const Array& x) const {
    const int64_t share = x.size(3) / count;
    return x.view({count, x.size(0), x.size(1), x.size(2), share},
                  {share * x.stride(3), x.stride(0), x.stride(1), x.stride(2), x.stride(3)});
  }

  std::optional<Array> split_bias(const Array* bias) const {
    if (!bias) return std::nullopt;
    return reshape(*bias, {count, bias->numel() / count});
  }

  /// A weight as [groups, tap rows, tap columns, in, out].
  Array split_weight(const Array& w) const { return split(w.permute({2, 3, 1, 0})); }

  bool depthwise;
  int64_t count;
};

// The inputs phase, phase + stride, ... of an axis all meet the same taps, evenly spaced. So the
// transposed form is one plain convolution for each phase, and no zeros are put between pixels.
struct Phase {
  Phase(const ConvAxis& axis, int64_t phase) {
    const int64_t shared = std::gcd(axis.stride, axis.dilation);
    const auto distance = [&] { return phase + axis.padding - first_tap * axis.dilation; };
    while (first_tap < axis.kernel && distance() % axis.stride != 0) ++first_tap;
    tap_step = axis.stride / shared;
    sweep = {.first = first_tap < axis.kernel ? distance() / axis.stride : 0,
             .windows = divide_up(axis.input - phase, axis.stride),
             .stride = 1,
             .taps = divide_up(axis.kernel - first_tap, tap_step),
             .dilation = -axis.dilation / shared};
  }

  int64_t first_tap = 0, tap_step;
  Sweep sweep;
};

Array input_patches(const Array& x, const ConvGeometry& geometry, const Grouping& grouping) {
  const auto& [rows, columns, groups] = geometry;
  return PaddedImages(x, forward_margin(rows), forward_margin(columns))
      .patches(sweep_of(rows), sweep_of(columns), grouping.count, x.size(1) / groups);
}

// Whether there are channels and pixels enough to repay its transforms.
bool suits_winograd(int64_t in, int64_t out, int64_t pixels) {
  return std::min(in, out) >= 12 && pixels >= 4 * std::max(in, out);
}

bool takes_winograd(const Array& x, const Array& y, const ConvGeometry& geometry) {
  const auto is_plain = [](const ConvAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.input > 1 &&
           axis.output > 1;
  };
  return geometry.groups == 1 && is_plain(geometry.rows) && is_plain(geometry.columns) &&
         suits_winograd(x.size(1), y.size(1), y.size(0) * y.size(2) * y.size(3));
}

// Winograd's method subtracts inputs from each other, which turns an infinity into NaN.
bool is_finite(const Array& result) {
  const Array total = reduce(Reducer::sum, result, {});
  return dispatch_floating(total.dtype(),
                           [&]<class T>() { return std::isfinite(*total.data<T>()); });
}

// It would also let rounding errors through a tap that is masked out. That has a zero for each of
// its channels, on one side at least.
bool may_be_masked(const Array& w) {
  const Array dense = w.is_dense() ? w : clone(w);
  const int64_t zeros = dispatch_floating(
      w.dtype(), [&]<class T>() { return std::ranges::count(dense.elements<T>(), T{0}); });
  return zeros >= std::min(w.size(0), w.size(1));
}

// Calls `redo` on the samples that are not finite, one by one, so that the others keep their bits.
void redo_where_not_finite(const Array& results, const Array& images, const auto& redo) {
  if (is_finite(results)) return;
  for (int64_t i = 0; i < results.size(0); ++i) {
    if (!is_finite(results.slice(0, i, 1))) redo(results.slice(0, i, 1), images.slice(0, i, 1));
  }
}

Array dense_pixels(const Array& images) { return contiguous(channels_last(images)); }

void convolve_each_channel(const Array& y, const Array& x, const Array& w, const Array* bias,
                           const ConvGeometry& geometry, const Finisher* finisher) {
  const Array images = dense_pixels(x), weights = contiguous(w.permute({2, 3, 1, 0}));
  const int64_t height = y.size(2), row = y.size(3) * y.size(1), width = size_of(y.dtype());
  share_out(y.size(0) * height, row * divide_up(w.size(2) * w.size(3), 4),
            [&](int64_t begin, int64_t end) {
              for (int64_t i = begin; i < end; ++i) {
                std::byte* out = y.bytes() + i * row * width;
                vectors().convolve_depthwise(
                    {geometry, i % height, out,
                     images.bytes() + i / height * (x.numel() / x.size(0)) * width, weights.bytes(),
                     bias ? bias->bytes() : nullptr},
                    y.dtype());
                if (finisher) finisher->finish(out, y.size(3), y.size(1));
              }
            });
}

void convolve_plainly(const Array& y, const Array& x, const Array& w, const Array* bias,
                      const ConvGeometry& geometry, const Finisher* finisher) {
  const Grouping grouping(x.size(1), y.size(1), geometry.groups);
  if (grouping.depthwise) return convolve_each_channel(y, x, w, bias, geometry, finisher);
  const std::optional<Array> biases = grouping.split_bias(bias);
  // The sum runs in the order in which a weight lies, so that packing it is a plain transposition.
  vectors().multiply_patches(grouping.split(channels_last(y)),
                             input_patches(x, geometry, grouping).permute({0, 1, 2, 3, 6, 4, 5}),
                             grouping.split_weight(w).permute({0, 3, 1, 2, 4}),
                             biases ? &*biases : nullptr, false, finisher);
}

void convolve_transposed_plainly(const Array& x, const Array& y, const Array& w, const Array* bias,
                                 const ConvGeometry& geometry) {
  const auto& [rows, columns, groups] = geometry;
  const Grouping grouping(x.size(1), y.size(1), groups);
  const std::optional<Array> biases = grouping.split_bias(bias);
  const PaddedImages images(y, transposed_margin(rows), transposed_margin(columns));
  const Array results = grouping.split(channels_last(x));
  const Array weights = grouping.split_weight(w).transpose(3, grouping.depthwise ? 3 : 4);

  for (int64_t top = 0; top < std::min(rows.stride, rows.input); ++top) {
    const Phase down(rows, top);
    for (int64_t left = 0; left < std::min(columns.stride, columns.input); ++left) {
      const Phase across(columns, left);
      vectors().multiply_patches(
          results.slice(2, top, down.sweep.windows, rows.stride)
              .slice(3, left, across.sweep.windows, columns.stride),
          images.patches(down.sweep, across.sweep, grouping.count, y.size(1) / groups),
          weights.slice(1, down.first_tap, down.sweep.taps, down.tap_step)
              .slice(2, across.first_tap, across.sweep.taps, across.tap_step),
          biases ? &*biases : nullptr, grouping.depthwise);
    }
  }
}

void correlate_into(const Array& out, const Array& x, const Array& y,
                    const ConvGeometry& geometry) {
  const auto& [rows, columns, groups] = geometry;
  if (takes_winograd(x, y, geometry)) {
    const Padding padding{rows.padding, columns.padding};
    if (const auto taps =
            vectors().correlate_by_winograd(dense_pixels(x), dense_pixels(y), padding))
      return copy(out, taps->permute({3, 2, 0, 1}));
  }
  const Array w(out.shape(), out.dtype(), {2, 3, 1, 0});
  const Grouping grouping(x.size(1), y.size(1), groups);
  vectors().multiply_patches(grouping.split_weight(w),
                             input_patches(x, geometry, grouping).permute({0, 4, 5, 6, 1, 2, 3}),
                             grouping.split(dense_pixels(y)), nullptr, grouping.depthwise);
  copy(out, w);
}

}  // namespace

void run(const Convolution& instruction, Operands inputs, Operands outputs) {
  run(instruction, inputs, *outputs[0], nullptr);
}

void run(const Convolution& instruction, Operands inputs, const Array& out,
         const Finisher* finisher) {
  const auto& [form, geometry] = instruction;
  if (form == Convolution::Form::correlation)
    return correlate_into(out, *inputs[0], *inputs[1], geometry);

  const bool transposed = form == Convolution::Form::transposed;
  const Array& images = *inputs[0];
  const Array& w = *inputs[1];
  const Array* bias = inputs.optional(2);
  const auto plainly = [&](const Array& to, const Array& from, const Finisher* then = nullptr) {
    transposed ? convolve_transposed_plainly(to, from, w, bias, instruction.geometry)
               : convolve_plainly(to, from, w, bias, instruction.geometry, then);
  };
  if (!takes_winograd(transposed ? out : images, transposed ? images : out, geometry) ||
      may_be_masked(w))
    return plainly(out, images, finisher);

  const std::optional<Array> biases = bias ? std::optional(contiguous(*bias)) : std::nullopt;
  const Padding padding{geometry.rows.padding, geometry.columns.padding};
  vectors().convolve_by_winograd(channels_last(out), dense_pixels(images),
                                 transposed
                                     ? w.permute({2, 3, 0, 1}).slice(0, 2, 3, -1).slice(1, 2, 3, -1)
                                     : w.permute({2, 3, 1, 0}),
                                 biases ? &*biases : nullptr,
                                 transposed ? Padding{2 - padding.top, 2 - padding.left} : padding);
  redo_where_not_finite(out, images, plainly);
  if (finisher) finisher->finish_all();
}

}  // namespace spool::detail::kernels::cpu
