#include <spool/onnx/detail/import/windows.h>

namespace spool::detail::onnx::importing {

int64_t Window::places(int64_t size, bool ceil_mode) const {
  const int64_t room = size + before + after - reach() + (ceil_mode ? stride - 1 : 0);
  if (room < 0) {
    throw ShapeError("a kernel that spans {} does not fit an axis of {} with a padding of {}",
                     reach(), size, before + after);
  }
  // No window that overhangs starts in the padding.
  const int64_t last = room / stride;
  return ceil_mode && last > 0 && last * stride >= size + before ? last : last + 1;
}

WindowSettings::WindowSettings(Binding& node)
    : kernel_(node.integers("kernel_shape", 1)),
      strides_(node.integers("strides", 1)),
      dilations_(node.integers("dilations", 1)),
      pads_(node.integers("pads", 0)),
      auto_pad_(node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})) {}

Windows WindowSettings::listed(const Tensor& x, const Shape& kernel) const {
  require_rank("the input", x, 3);
  const size_t count = x.rank() - 2;
  require_length("the kernel's shape", kernel.size(), count);
  if (!kernel_.empty() && Shape(kernel_) != kernel)
    throw ShapeError("kernel_shape is {}, but the weight's is {}", Shape(kernel_), kernel);
  const auto filled = [](std::string_view name, const Integers& given, size_t size, int missing) {
    if (given.empty()) return Integers(size, missing);
    require_length(name, given.size(), size);
    return given;
  };
  const Integers strides = filled("strides", strides_, count, 1);
  const Integers dilations = filled("dilations", dilations_, count, 1);
  const Integers pads = filled("pads", pads_by_itself() ? Integers() : pads_, 2 * count, 0);
  Windows windows;
  for (int i = 0; i < kernel.rank(); ++i) {
    if (kernel[i] < 1 || std::max(kernel[i], x.size(2 + i)) > largest_setting)
      throw ShapeError("a kernel of {} cannot move over {}", kernel, x.shape());
    windows.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return windows;
}

Windows WindowSettings::over(const Tensor& x, const Shape& kernel) const {
  Windows windows = listed(x, kernel);
  if (!keeps_size()) return windows;
  for (int axis = 2; Window & window : windows) {
    const int64_t size = x.size(axis++), last = (size - 1) / window.stride * window.stride;
    spread(std::max<int64_t>(last + window.reach() - size, 0), window);
  }
  return windows;
}

void WindowSettings::spread(int64_t padding, Window& window) const {
  const int64_t shared = std::max<int64_t>(padding, 0);
  window.before = auto_pad_ == "SAME_UPPER" ? shared / 2 : shared - shared / 2;
  window.after = padding - window.before;
}

Tensor padded(const Tensor& x, int axis, int64_t before, int64_t after, Scalar value) {
  return before == 0 && after == 0 ? x : pad(x, axis, before, after, value);
}

}  // namespace spool::detail::onnx::importing
