#pragma once

#include <spool/autograd/operator.h>

namespace spool::detail {

/// Where a view lies in its base. That holds for any dense tensor of the base's shape and order,
/// such as its gradient, so a chain of views of any length is one window.
class Window {
 public:
  Window(const Array& base, const Array& view);

  const AxisOrder& order() const { return order_; }
  /// Whether it is the base itself.
  bool is_base() const { return is_base_; }
  Array of(const Array& dense) const { return dense.view(shape_, strides_, offset_); }
  /// A dense copy of a tensor like the base, in the base's order.
  Array laid_out(const Array& array) const;

 private:
  AxisOrder order_;
  Shape shape_;
  Strides strides_;
  int64_t offset_ = 0;
  bool is_base_;
};

/// Whether the array is dense, with its axes in this order.
inline bool lies_in_order(const Array& array, const AxisOrder& order) {
  return array.permute(order).is_row_major();
}

/// A window of its input. It stands on the tape for a view whose base has been written to.
class View final : public Operator {
 public:
  explicit View(Window its_window) : window(std::move(its_window)) {}

  std::string_view name() const override { return "View"; }
  bool is_view() const override { return true; }
  Tensor forward(Inputs in) override {
    const Array& x = in[0].array();
    return Tensor(window.of(lies_in_order(x, window.order()) ? x : window.laid_out(x)));
  }
  /// It is written in ops, and so stands beside the Operator of a write.
  Gradients backward(const Tensor& grad) override;

  const Window window;
};

}  // namespace spool::detail
