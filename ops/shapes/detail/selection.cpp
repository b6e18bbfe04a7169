#include <spool/autograd/detail/listener.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/shapes/detail/selection.h>

#include <algorithm>

namespace spool::detail {
namespace {

[[noreturn]] void refuse_subscript(const kernels::CheckFailure& failure, int64_t from_start) {
  throw IndexError("{}: index {} is out of range for axis {} of {}", failure.op,
                   from_start < 0 ? from_start - failure.shape[failure.axis] : from_start,
                   failure.axis, failure.shape);
}

}  // namespace

Tensor cut_out(Tensor x, std::span<const Cut> cuts) {
  for (const auto& [kind, axis, start, stop, step] : cuts) {
    switch (kind) {
      case Cut::Kind::index: x = select(x, axis, start); break;
      case Cut::Kind::range: x = slice(x, axis, start, stop, step); break;
      case Cut::Kind::added: x = expand_dims(x, axis); break;
    }
  }
  return x;
}

Selection::Selection(std::string_view op, const Shape& shape, std::span<const Subscript> subscripts)
    : op_(op), shape_(shape) {
  using Kind = Subscript::Kind;
  const int left = shape.rank() - count_covered(subscripts);
  int runs = 0;  // of neighbouring integers and tensors
  bool in_run = false;
  for (const Subscript& subscript : subscripts) {
    const bool picks = subscript.kind_ == Kind::index || subscript.kind_ == Kind::tensor;
    if (picks && !in_run) place_ = ++runs == 1 ? axis_ : 0;
    in_run = picks;
    switch (subscript.kind_) {
      case Kind::index: add_index(subscript.index_); break;
      case Kind::slice: add_slice(subscript.slice_); break;
      case Kind::added: add_axis(); break;
      case Kind::rest: pass_over(left); break;
      case Kind::tensor: add_picker(subscript.tensor_); break;
    }
  }
}

int Selection::count_covered(std::span<const Subscript> subscripts) const {
  using Kind = Subscript::Kind;
  int covered = 0;
  int ellipses = 0;
  for (const Subscript& subscript : subscripts) {
    if (subscript.kind_ == Kind::tensor) {
      require_defined(op_, subscript.tensor_);
      covered += Picker{subscript.tensor_, 0, 0}.span();
    }
    if (subscript.kind_ == Kind::index || subscript.kind_ == Kind::slice) ++covered;
    if (subscript.kind_ == Kind::rest) ++ellipses;
  }
  if (ellipses > 1) throw IndexError("{}: there are {} ellipses; one is the most", op_, ellipses);
  if (covered > shape_.rank()) {
    throw IndexError("{}: the subscripts cover {} axes, but {} has {}", op_, covered, shape_,
                     shape_.rank());
  }
  return covered;
}

void Selection::pass_over(int axes) {
  source_axis_ += axes;
  axis_ += axes;
}

void Selection::add_index(int64_t index) {
  const int64_t size = shape_[source_axis_];
  if (index < -size || index >= size) {
    throw IndexError("{}: index {} is out of range for axis {} of {}", op_, index, source_axis_,
                     shape_);
  }
  cuts_.push_back({Cut::Kind::index, axis_, index});
  ++source_axis_;
}

void Selection::add_slice(const Slice& slice) {
  if (slice.step == 0) throw ValueError("{}: the step of a Slice is 0", op_);
  const int64_t size = shape_[source_axis_];
  const auto clip = [&](std::optional<int64_t> bound, int64_t missing) {
    return bound ? std::clamp<int64_t>(*bound < 0 ? *bound + size : *bound, -1, size - 1) : missing;
  };
  // The bounds stay as they were written, so that an export means the same at any size.
  constexpr int64_t no_stop = INT64_MAX;
  Cut cut = {Cut::Kind::range, axis_, slice.start.value_or(0), slice.stop.value_or(no_stop),
             slice.step};
  if (slice.step < 0) {  // the same indices from the lowest up, and then reversed
    const int64_t highest = clip(slice.start, size - 1);
    const int64_t span = highest - clip(slice.stop, -1);
    cut.step = -std::max(slice.step, -size - 1);
    cut.stop = slice.start ? highest + 1 : no_stop;
    cut.start = span > 0 ? highest - (span - 1) / cut.step * cut.step : highest + 1;
    reversed_.push_back(axis_);
  }
  if (cut.start != 0 || cut.stop != no_stop || cut.step != 1 || (slice.start && transcribing()))
    cuts_.push_back(cut);
  pass_over(1);
}

void Selection::add_axis() { cuts_.push_back({Cut::Kind::added, axis_++}); }

void Selection::add_picker(const Tensor& tensor) {
  if (is_floating(tensor.dtype())) {
    throw DTypeError("{}: a tensor is {}, not integers or bool. Use cast(ids, DType::i64).", op_,
                     tensor.dtype());
  }
  const Picker picker = {tensor, axis_, source_axis_};
  if (picker.span() == 0) {  // one truth value, for a new axis
    pickers_.push_back({expand_dims(tensor, 0), axis_, source_axis_});
    return add_axis();
  }
  const Shape covered = shape_.between(source_axis_, source_axis_ + picker.span());
  if (picker.is_mask() && tensor.shape() != covered) {
    throw ShapeError("{}: the mask is {}, but the axes of {} that it covers are {}", op_,
                     tensor.shape(), shape_, covered);
  }
  pickers_.push_back(picker);
  pass_over(picker.span());
}

int Selection::picked_rank() const {
  int rank = 0;
  for (const Picker& picker : pickers_) rank += picker.span();
  return rank;
}

std::vector<int> Selection::gathering_order(int rank) const {
  std::vector<int> picked;
  for (const Picker& picker : pickers_) {
    for (int i = 0; i < picker.span(); ++i) picked.push_back(picker.axis + i);
  }
  std::vector<int> order;
  for (int axis = 0; axis < rank; ++axis) {
    if (!std::ranges::binary_search(picked, axis)) order.push_back(axis);
  }
  order.insert(order.begin() + place_, picked.begin(), picked.end());
  return order;
}

Tensor Selection::places() const {
  Tensor all;
  for (const Picker& picker : pickers_) {
    const int64_t size = picker.is_mask() ? picker.tensor.numel() : shape_[picker.source_axis];
    Tensor own = picker.is_mask() ? true_places(picker.tensor) : cast(picker.tensor, DType::i64);
    if (!picker.is_mask()) {
      own = where(own < 0, own + size, own);
      kernels::check(own.array(), {size, {refuse_subscript, op_, shape_, picker.source_axis}});
    }
    if (all.defined()) broadcast_shapes(op_, all.shape(), own.shape());
    all = all.defined() ? all * size + own : own;
  }
  return all;
}

}  // namespace spool::detail
