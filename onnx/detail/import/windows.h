#pragma once

// The geometry that convolution and pooling share.

#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {

/// How a kernel moves along one axis.
struct Window {
  int64_t kernel = 1, stride = 1, dilation = 1;
  int64_t before = 0, after = 0;  ///< the padding

  /// From its first tap through its last.
  int64_t reach() const { return dilation * (kernel - 1) + 1; }
  /// The count of its places on an axis of this size. Refuses an axis that has none.
  int64_t places(int64_t size, bool ceil_mode = false) const;
};
using Windows = std::vector<Window>;

/// A node's attributes for its windows.
class WindowSettings {
 public:
  explicit WindowSettings(Binding& node);

  const Integers& kernel() const { return kernel_; }
  bool pads_by_itself() const { return auto_pad_ != "NOTSET"; }
  bool keeps_size() const { return auto_pad_.starts_with("SAME"); }

  /// One for each axis of x after the batch and the channels, with the padding that is listed.
  Windows listed(const Tensor& x, const Shape& kernel) const;
  /// The same with the padding that `auto_pad` asks for.
  Windows over(const Tensor& x, const Shape& kernel) const;
  /// Shares this much padding out between the two sides.
  void spread(int64_t padding, Window& window) const;

 private:
  Integers kernel_, strides_, dilations_, pads_;
  std::string auto_pad_;
};

/// x with `before` and `after` more indices on an axis, or x itself if both are 0.
Tensor padded(const Tensor& x, int axis, int64_t before, int64_t after, Scalar value = 0);

}  // namespace spool::detail::onnx::importing
