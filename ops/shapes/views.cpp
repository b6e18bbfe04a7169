#include <spool/autograd/detail/reuse.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/shapes/detail/write.h>

#include <fmt/ranges.h>

namespace spool {
namespace {

using detail::AxisOrder;
using detail::AxisSet;
using detail::lod_if;
using detail::resolve_axis;

class Reshape final : public Operator {
 public:
  explicit Reshape(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "Reshape"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const Shape shape = resolve(x);
    const bool same_rows = x.rank() > 0 && shape.rank() > 0 && shape[0] == x.size(0);
    return Tensor(kernels::reshape(x.array(), shape), lod_if(same_rows, x));
  }

  Gradients backward(const Tensor& grad) override { return {reshape(grad, input_shape(0))}; }

 private:
  Shape resolve(const Tensor& x) const {
    const auto refuse = [&](std::string_view reason) {
      throw ShapeError("reshape: {}, with {} elements, cannot become {}: {}", x.shape(), x.numel(),
                       shape_, reason);
    };
    Shape shape = shape_;
    const auto open = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
    if (open < shape.rank()) shape[open] = 1;
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
      refuse("only one size may be negative, and only -1");
    if (open < shape.rank()) {
      if (shape.numel() == 0) refuse("next to a 0, the -1 could be any size");
      shape[open] = x.numel() / shape.numel();
    }
    if (shape.numel() != x.numel()) refuse("the counts of elements differ");
    return shape;
  }

  Shape shape_;
};

class Squeeze final : public Operator {
 public:
  explicit Squeeze(Axes axes) : axes_(std::move(axes)) {}

  std::string_view name() const override { return "Squeeze"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const AxisSet removed("squeeze", axes_, x.rank());
    Array view = x.array();
    for (int axis = x.rank(); axis-- > 0;) {
      if (!removed.contains(axis)) continue;
      if (x.size(axis) != 1)
        throw ShapeError("squeeze: axis {} of {} has size {}, not 1", axis, x.shape(),
                         x.size(axis));
      view = view.select(axis, 0);
    }
    return Tensor(std::move(view), lod_if(!removed.contains(0), x));
  }

  Gradients backward(const Tensor& grad) override { return {expand_dims(grad, axes_)}; }

 private:
  Axes axes_;
};

class Permute final : public Operator {
 public:
  explicit Permute(AxisOrder order) : order_(std::move(order)) {}

  std::string_view name() const override { return "Permute"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    return Tensor(in[0].array().permute(order_), lod_if(order_.empty() || order_[0] == 0, in[0]));
  }

  Gradients backward(const Tensor& grad) override {
    AxisOrder inverse(order_.size());
    for (int axis = 0; axis < grad.rank(); ++axis) inverse[order_[axis]] = axis;
    return {perform_view<Permute>(grad, inverse)};
  }

 private:
  AxisOrder order_;
};

// `count` indices of an axis, from `start` on.
struct Range {
  using OnlyWords = void;
  int64_t axis, start, count, step;

  Array of(const Array& array) const {
    return array.slice(static_cast<int>(axis), start, count, step);
  }
};

class SliceOf final : public Operator {
 public:
  explicit SliceOf(Range range) : range_(range) {}

  std::string_view name() const override { return "Slice"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    const bool same_rows = range_.axis != 0 || range_.count == in[0].size(0);
    return Tensor(range_.of(in[0].array()), lod_if(same_rows, in[0]));
  }

  Gradients backward(const Tensor& grad) override {
    return {detail::add_to_total([&](const Tensor& total, bool is_blank) {
      const int64_t stop =
          range_.count == 0 ? 0 : range_.start + (range_.count - 1) * range_.step + 1;
      detail::add_gradient(slice(total, range_.axis, range_.start, stop, range_.step), grad,
                           is_blank);
    })};
  }

 private:
  Range range_;
};

class Select final : public Operator {
 public:
  Select(int axis, int64_t index) : axis_(axis), index_(index) {}

  std::string_view name() const override { return "Select"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    return Tensor(in[0].array().select(axis_, index_), lod_if(axis_ != 0, in[0]));
  }

  Gradients backward(const Tensor& grad) override {
    return {detail::add_to_total([&](const Tensor& total, bool is_blank) {
      detail::add_gradient(select(total, axis_, index_), grad, is_blank);
    })};
  }

 private:
  int axis_;
  int64_t index_;
};

class Flip final : public Operator {
 public:
  explicit Flip(Axes axes) : axes_(std::move(axes)) {}

  std::string_view name() const override { return "Flip"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    const AxisSet flipped("flip", axes_, std::max(in[0].rank(), 1));
    Array view = in[0].array();
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (flipped.contains(axis)) view = view.slice(axis, view.size(axis) - 1, view.size(axis), -1);
    }
    return Tensor(kernels::clone(view), lod_if(!flipped.contains(0), in[0]));
  }

  Gradients backward(const Tensor& grad) override { return {flip(grad, axes_)}; }

 private:
  Axes axes_;
};

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) { return perform_view<Reshape>(x, shape); }

Tensor flatten(const Tensor& x, int first_axis, int last_axis) {
  const Shape sizes = detail::pad_to_rank(x.shape(), 1);
  const int first = resolve_axis("flatten", first_axis, sizes.rank());
  const int last = resolve_axis("flatten", last_axis, sizes.rank());
  if (first > last)
    throw ShapeError("flatten: axis {} comes after axis {} in {}", first_axis, last_axis,
                     x.shape());
  Shape shape = sizes.with_size(first, sizes.between(first, last + 1).numel());
  for (int axis = last; axis > first; --axis) shape = shape.without_axis(axis);
  return reshape(x, shape);
}

Tensor unflatten(const Tensor& x, int axis, const Shape& sizes) {
  axis = resolve_axis("unflatten", axis, x.rank());
  return reshape(x, detail::spliced(x.shape(), axis, 1, sizes));
}

Tensor squeeze(const Tensor& x, const Axes& axes) { return perform_view<Squeeze>(x, axes); }

Tensor squeeze(const Tensor& x) {
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) == 1) axes.push_back(axis);
  }
  return squeeze(x, axes);
}

Tensor permute(const Tensor& x, const Axes& order) {
  if (std::ssize(order) != x.rank()) {
    throw ShapeError("permute: the order [{}] must name each axis of {} once",
                     fmt::join(order, ", "), x.shape());
  }
  [[maybe_unused]] const AxisSet distinct("permute", order, x.rank());
  AxisOrder resolved;
  for (const int64_t axis : order) resolved.push_back(resolve_axis("permute", axis, x.rank()));
  return perform_view<Permute>(x, resolved);
}

Tensor transpose(const Tensor& x) {
  if (x.rank() != 2)
    throw ShapeError("transpose: {} is no matrix. Name two axes, as in transpose(x, -1, -2).",
                     x.shape());
  return transpose(x, 0, 1);
}

Tensor transpose(const Tensor& x, int first, int second) {
  const int rank = std::max(x.rank(), 1);
  AxisOrder order = detail::row_major_order(rank);
  std::swap(order[resolve_axis("transpose", first, rank)],
            order[resolve_axis("transpose", second, rank)]);
  order.resize(x.rank());
  return perform_view<Permute>(x, order);
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, int64_t step) {
  if (transcribing()) {
    return transcribe("Slice", {x}, {axis, start, stop, step},
                      [&] { return slice(x, axis, start, stop, step); });
  }
  axis = resolve_axis("slice", axis, x.rank());
  if (step < 1)
    throw ValueError("slice: the step is {}; it must be positive. To reverse an axis, use flip.",
                     step);
  const int64_t size = x.size(axis);
  const auto clip = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  const int64_t span = clip(stop) - clip(start);
  return perform_view<SliceOf>(
      x, Range{axis, clip(start), span > 0 ? (span - 1) / step + 1 : 0, step});
}

Tensor select(const Tensor& x, int axis, int64_t index) {
  if (transcribing()) {
    return transcribe("Select", {x}, {axis, index}, [&] { return select(x, axis, index); });
  }
  axis = resolve_axis("select", axis, x.rank());
  const int64_t size = x.size(axis);
  if (index < -size || index >= size) {
    throw IndexError("select: index {} is out of range for axis {} of {}", index, axis, x.shape());
  }
  return perform_view<Select>(x, axis, index < 0 ? index + size : index);
}

Tensor flip(const Tensor& x, const Axes& axes) { return perform<Flip>({x}, axes); }

detail::Entries detail::view_ops() {
  const auto samples = [](Tensor (*call)(const Tensor&)) {
    return std::vector<Sample>{{call, {{2, 1, 5}}}, {call, {{0, 1, 5}}}};
  };
  return {
      {"Flip", "dx = flip(g, axes)", samples([](const Tensor& x) { return flip(x, {0, -1}); })},
      {"Permute", "dx = permute(g, the inverse order)",
       samples([](const Tensor& x) { return permute(x, {2, 0, 1}); })},
      {"Reshape", "dx = reshape(g, x.shape())",
       samples([](const Tensor& x) { return reshape(x, {5, -1}); })},
      {"Select", "dx = zeros, with g at the index",
       samples([](const Tensor& x) { return select(x, -1, -2); })},
      {"Slice", "dx = zeros, with g in the window",
       samples([](const Tensor& x) { return slice(x, -1, 1, 9, 2); })},
      {"Squeeze", "dx = expand_dims(g, axes)",
       samples([](const Tensor& x) { return squeeze(x, 1); })},
  };
}

}  // namespace spool
