#include <spool/core/kernels/primitives/reduce.h>
#include <spool/ops/detail/family.h>

namespace spool {
namespace {

using detail::broadcast_lod;
using detail::lod_if;
using detail::pad_to_rank;

// A stride of zero shows one element at many positions, so nothing is copied.
class Expand final : public BroadcastOperator {
 public:
  explicit Expand(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "Expand"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    if (!detail::broadcasts_to(in[0].shape(), shape_)) {
      throw ShapeError("broadcast_to: {} does not stretch to {}: only axes of size 1 do",
                       in[0].shape(), shape_);
    }
    return Tensor(in[0].array().broadcast_to(shape_), broadcast_lod("expand", in, shape_));
  }

  Gradients backward(const Tensor& grad) override { return {unbroadcast(0, grad)}; }

 private:
  Shape shape_;
};

class SumTo final : public Operator {
 public:
  explicit SumTo(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "SumTo"; }

  Tensor forward(Inputs in) override {
    if (!detail::broadcasts_to(shape_, in[0].shape())) {
      throw ShapeError("sum_to: {0} cannot be summed to {1}, because {1} does not broadcast to it",
                       in[0].shape(), shape_);
    }
    return Tensor(kernels::reduce(kernels::Reducer::sum, in[0].array(), shape_),
                  broadcast_lod("sum_to", in, shape_));
  }

  Gradients backward(const Tensor& grad) override { return {broadcast_to(grad, input_shape(0))}; }

 private:
  Shape shape_;
};

// Repeats one axis. Seen as [before, copies, rest], that is a broadcast of the middle axis.
class Tile final : public Operator {
 public:
  Tile(int axis, int64_t copies) : axis_(axis), copies_(copies) {}

  std::string_view name() const override { return "Tile"; }

  Tensor forward(Inputs in) override {
    const Shape& shape = in[0].shape();
    folded_ = {shape.between(0, axis_).numel(), copies_,
               shape.between(axis_, shape.rank()).numel()};
    const Array once = kernels::reshape(in[0].array(), folded_.with_size(1, 1));
    const Array repeated = kernels::pack(once.broadcast_to(folded_));
    const Shape tiled = shape.with_size(axis_, Shape{shape[axis_], copies_}.numel());
    return Tensor(kernels::reshape(repeated, tiled), lod_if(axis_ != 0, in[0]));
  }

  Gradients backward(const Tensor& grad) override {
    return {reshape(sum(reshape(grad, folded_), 1), input_shape(0))};
  }

 private:
  int axis_;
  int64_t copies_;
  Shape folded_;
};

class ExpandDims final : public Operator {
 public:
  explicit ExpandDims(Axes axes) : axes_(std::move(axes)) {}

  std::string_view name() const override { return "ExpandDims"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    const int rank = in[0].rank() + static_cast<int>(axes_.size());
    const detail::AxisSet added("expand_dims", axes_, rank);
    Array view = in[0].array();
    for (int axis = 0; axis < rank; ++axis) {
      if (added.contains(axis)) view = view.expand_dims(axis);
    }
    return Tensor(std::move(view), lod_if(!added.contains(0), in[0]));
  }

  Gradients backward(const Tensor& grad) override { return {squeeze(grad, axes_)}; }

 private:
  Axes axes_;
};

// x with leading axes of size 1 up to `rank`.
Tensor lift(const Tensor& x, int rank) {
  return x.rank() >= rank ? x : expand_dims(x, Axes::all(rank - x.rank()));
}

}  // namespace

Tensor expand(const Tensor& x, const Shape& shape, ExpandMode mode) {
  const int rank = std::max(x.rank(), shape.rank());
  const Shape sizes = pad_to_rank(x.shape(), rank);
  Shape result = pad_to_rank(shape, rank);
  Shape repeats = pad_to_rank({}, x.rank());
  for (int axis = -1; axis >= -rank; --axis) {
    const int64_t have = sizes[axis];
    int64_t& want = result[axis];
    if (want == 1 || (want == -1 && axis >= -x.rank())) want = have;
    if (want < 0) {
      throw ShapeError(
          "expand: {} cannot become {}: axis {} has the size {}. Only -1 may be "
          "negative, and only on an axis that the tensor has.",
          x.shape(), shape, axis, want);
    }
    if (have == want || have == 1) continue;
    const bool multiple = have > 0 && want > have && want % have == 0;
    if (!multiple || mode != ExpandMode::tile) {
      throw ShapeError("expand: {} cannot become {}: axis {} has size {}, which {} {}.{}",
                       x.shape(), shape, axis, have,
                       mode == ExpandMode::tile ? "does not tile to" : "does not stretch to", want,
                       multiple ? "\nTo repeat it, pass ExpandMode::tile." : "");
    }
    repeats[axis] = want / have;
  }
  return perform_view<Expand>(repeats.numel() == 1 ? x : tile(x, repeats), result);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) { return perform_view<Expand>(x, shape); }

Tensor sum_to(const Tensor& x, const Shape& shape) {
  return perform<SumTo>({is_floating(x.dtype()) ? x : cast(x, DType::i64)}, shape);
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  if (std::ranges::any_of(repeats, [](int64_t copies) { return copies < 0; })) {
    throw ShapeError("tile: the repeats {} must not be negative", repeats);
  }
  Tensor result = lift(x, repeats.rank());
  if (repeats.numel() == 1) return clone(result);
  for (int axis = -1; axis >= -repeats.rank(); --axis) {
    if (repeats[axis] != 1) result = perform<Tile>({result}, result.rank() + axis, repeats[axis]);
  }
  return result;
}

Tensor expand_dims(const Tensor& x, const Axes& axes) { return perform_view<ExpandDims>(x, axes); }

Tensor expand_dims(const Tensor& x, const Tensor& axis) {
  if (axis.numel() != 1) {
    throw ShapeError("expand_dims: the axis must have one element, but its shape is {}",
                     axis.shape());
  }
  if (!is_integer(axis.dtype())) {
    throw DTypeError("expand_dims: the axis is {}, not an integer. Use cast(axis, DType::i64).",
                     axis.dtype());
  }
  return expand_dims(x, axis.item<int64_t>());
}

Tensor align_axis(const Tensor& b, const Tensor& a, int axis) {
  return reshape(to(b, detail::common_device("align_axis", a, b)),
                 detail::align_shape("align_axis", a.shape(), b.shape(), axis));
}

detail::Entries detail::expand_ops() {
  const auto expanded = [](const Tensor& x) { return expand(x, {2, 1, 4}); };
  const auto unsqueezed = [](const Tensor& x) { return expand_dims(x, {0, -1}); };
  const auto summed = [](const Tensor& x) { return sum_to(x, {3, 1}); };
  const auto tiled = [](const Tensor& x) { return tile(x, {2, 1, 3}); };
  return {
      {"Expand",
       "dx = sum_to(g, x): the sum over the stretched axes",
       {{expanded, {{3, 1}}}, {expanded, {Shape()}}, {expanded, {{0, 1}}}}},
      {"ExpandDims",
       "dx = squeeze(g, axes)",
       {{unsqueezed, {{2, 3}}}, {unsqueezed, {Shape()}}, {unsqueezed, {{2, 0}}}}},
      {"SumTo", "dx = broadcast_to(g, x)", {{summed, {{2, 3, 4}}}, {summed, {{3, 0}}}}},
      {"Tile",
       "dx = the sum of g's copies",
       {{tiled, {{2, 2}}}, {tiled, {Shape()}}, {tiled, {{2, 0}}}}},
  };
}

}  // namespace spool
