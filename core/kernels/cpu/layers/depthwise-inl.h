// A convolution in which each channel is a group. It reads the images where they lie, without a
// margin, and its vectors run along the channels.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// The taps of one output that lie inside the input, and the input that the first of them reads.
struct InnerTaps {
  InnerTaps(const ConvAxis& axis, int64_t output) : input(output * axis.stride - axis.padding) {
    const int64_t room = axis.input - input;
    if (input < 0) first = std::min(divide_up(-input, axis.dilation), axis.kernel);
    const bool ends_inside = room > (axis.kernel - 1) * axis.dilation;
    count = std::max<int64_t>(
        (ends_inside ? axis.kernel : divide_up(std::max<int64_t>(room, 0), axis.dilation)) - first,
        0);
    input += first * axis.dilation;
  }

  int64_t input, first = 0, count;
};

template <class T>
HWY_FLATTEN void convolve_row(const DepthwiseRow& row) {
  const ConvAxis down = row.geometry.rows, across = row.geometry.columns;
  const int64_t channels = row.geometry.groups;
  const InnerTaps lines(down, row.index);
  const T* const image = static_cast<const T*>(row.image);
  const T* const weights = static_cast<const T*>(row.weights);
  const T* const bias = static_cast<const T*>(row.bias);
  T* out = static_cast<T*>(row.out);
  for (int64_t column = 0; column < across.output; ++column, out += channels) {
    const InnerTaps taps(across, column);
    const auto add_up = [&]<int Count>(int64_t channel, int64_t width) HWY_ATTR {
      Vector<T> sums[Count];
#pragma GCC unroll 4
      for (int j = 0; j < Count; ++j)
        sums[j] = bias ? load_up_to(bias + channel + j * lanes<T>, width) : hn::Zero(Tag<T>());
      for (int64_t line = 0; line < lines.count; ++line) {
        int64_t x =
            ((lines.input + line * down.dilation) * across.input + taps.input) * channels + channel;
        int64_t w = ((lines.first + line) * across.kernel + taps.first) * channels + channel;
        for (int64_t tap = 0; tap < taps.count;
             ++tap, x += across.dilation * channels, w += channels) {
#pragma GCC unroll 4
          for (int j = 0; j < Count; ++j)
            sums[j] = hn::MulAdd(load_up_to(image + x + j * lanes<T>, width),
                                 load_up_to(weights + w + j * lanes<T>, width), sums[j]);
        }
      }
#pragma GCC unroll 4
      for (int j = 0; j < Count; ++j) store_up_to(sums[j], out + channel + j * lanes<T>, width);
    };
    int64_t channel = 0;
    for (; channel + 4 * lanes<T> <= channels; channel += 4 * lanes<T>)
      add_up.template operator()<4>(channel, lanes<T>);
    for (; channel < channels; channel += lanes<T>)
      add_up.template operator()<1>(channel, channels - channel);
  }
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
