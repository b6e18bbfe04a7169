// Convolution. With more than two axes, each tap along the first is a convolution over the others.
#include <spool/onnx/detail/import/windows.h>

namespace spool::detail::onnx::importing {
namespace {

using WindowSpan = std::span<const Window>;

// Applies `op` to each index of x's first spatial axis, as if that were more of the batch.
Tensor on_each_plane(const Tensor& x, FunctionRef<Tensor(const Tensor&)> op) {
  const Tensor planes = op(flatten(transpose(x, 1, 2), 0, 1));
  return transpose(unflatten(planes, 0, {x.size(0), x.size(2)}), 1, 2);
}

Tensor with_bias(const Tensor& y, const Tensor& bias) {
  if (!bias.defined()) return y;
  require_length("the bias", bias.numel(), y.size(1));
  return y + along(bias, 1, y);
}

Tensor convolved(Tensor x, const Tensor& weight, const Tensor& bias, WindowSpan windows,
                 int64_t groups) {
  const Window& a = windows.front();
  const Window& b = windows.back();
  if (windows.size() > 2) {
    const int64_t span = (a.places(x.size(2)) - 1) * a.stride + 1;
    x = padded(x, 2, a.before, a.after);
    Tensor y;
    for (int64_t tap = 0; tap < a.kernel; ++tap) {
      const Tensor seen = slice(x, 2, tap * a.dilation, tap * a.dilation + span, a.stride);
      const Tensor share = on_each_plane(seen, [&](const Tensor& planes) {
        return convolved(planes, select(weight, 2, tap), {}, windows.subspan(1), groups);
      });
      y = y.defined() ? y + share : share;
    }
    return with_bias(y, bias);
  }

  const auto even = [](const Window& window) { return std::min(window.before, window.after); };
  for (int axis = 2; const Window& window : windows)
    x = padded(x, axis++, window.before - even(window), window.after - even(window));
  if (windows.size() == 1) return conv1d(x, weight, bias, {a.stride, even(a), a.dilation, groups});
  return conv2d(x, weight, bias,
                {{a.stride, b.stride}, {even(a), even(b)}, {a.dilation, b.dilation}, groups});
}

// All of the result, with nothing cropped.
Tensor spread_out(const Tensor& x, const Tensor& weight, WindowSpan windows, int64_t groups) {
  const Window& a = windows.front();
  const Window& b = windows.back();
  if (windows.size() == 1)
    return conv_transpose1d(x, weight, {}, {a.stride, 0, 0, a.dilation, groups});
  if (windows.size() == 2) {
    return conv_transpose2d(x, weight, {},
                            {{a.stride, b.stride}, 0, 0, {a.dilation, b.dilation}, groups});
  }
  const int64_t size = (x.size(2) - 1) * a.stride + a.reach();
  Tensor y;
  for (int64_t tap = 0; tap < a.kernel; ++tap) {
    const Tensor share = on_each_plane(x, [&](const Tensor& planes) {
      return spread_out(planes, select(weight, 2, tap), windows.subspan(1), groups);
    });
    if (!y.defined()) y = zeros(share.shape().with_size(2, size), share.dtype());
    y = index_add(y, 2, arange(x.size(2)) * a.stride + tap * a.dilation, share);
  }
  return y;
}

Shape kernel_of(const Tensor& weight) {
  require_rank("the weight", weight, 3);
  return weight.shape().between(2, weight.rank());
}

Action conv(Binding& node) {
  return
      [settings = WindowSettings(node), groups = node.integer("group", 1, 1)](const Arguments& in) {
        return convolved(in[0], in[1], in[2], settings.over(in[0], kernel_of(in[1])), groups);
      };
}

Action conv_transpose(Binding& node) {
  const WindowSettings settings(node);
  const int64_t groups = node.integer("group", 1, 1);
  const Integers extra = node.integers("output_padding", 0),
                 sizes = node.integers("output_shape", 1);
  return [=](const Arguments& in) {
    const Tensor x = in[0];
    const Windows windows = settings.listed(x, kernel_of(in[1]));
    if (!extra.empty()) require_length("output_padding", extra.size(), windows.size());
    if (!sizes.empty()) require_length("output_shape", sizes.size(), windows.size());
    Tensor y = spread_out(x, in[1], windows, groups);
    for (int i = 0; Window window : windows) {
      const int axis = 2 + i;
      const int64_t added = extra.empty() ? 0 : extra[i];
      if (!sizes.empty() || settings.keeps_size()) {
        const int64_t wanted = sizes.empty() ? x.size(axis) * window.stride : sizes[i];
        settings.spread(y.size(axis) + added - wanted, window);
      }
      y = padded(y, axis, -window.before, added - window.after);
      ++i;
    }
    return with_bias(y, in[2]);
  };
}

}  // namespace

Entries convolution_entries() {
  return {{"Conv", {2, 3}, conv}, {"ConvTranspose", {2, 3}, conv_transpose}};
}

}  // namespace spool::detail::onnx::importing
