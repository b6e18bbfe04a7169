#include <spool/ops/detail/family.h>
#include <spool/ops/shapes/joins.h>

#include <fmt/ranges.h>

namespace spool {
namespace {

using detail::lod_if;
using detail::resolve_axis;

class Concat final : public Operator {
 public:
  explicit Concat(int axis) : axis_(axis) {}

  std::string_view name() const override { return "Concat"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    const Shape others = in[0].shape().without_axis(axis_);
    int64_t total = 0;
    for (const Tensor& part : in) {
      if (part.rank() != in[0].rank() || part.shape().without_axis(axis_) != others) {
        throw ShapeError("concat: shapes {} and {} must agree on every axis but {}", in[0].shape(),
                         part.shape(), axis_);
      }
      sizes_.push_back(part.size(axis_));
      if (__builtin_add_overflow(total, part.size(axis_), &total))
        throw ShapeError("concat: the size of axis {} overflows 64 bits", axis_);
    }

    const Shape shape = in[0].shape().with_size(axis_, total);
    Lod lod = axis_ != 0 || in.size() == 1 ? detail::broadcast_lod("concat", in, shape) : Lod();
    Array result(shape, in[0].dtype(), in[0].array().memory_order(), in[0].device());
    int64_t start = 0;
    for (const Tensor& part : in) {
      kernels::copy(result.slice(axis_, start, part.size(axis_)), part.array());
      start += part.size(axis_);
    }
    return Tensor(std::move(result), std::move(lod));
  }

  Gradients backward(const Tensor& grad) override { return split(grad, sizes_, axis_); }

 private:
  int axis_;
  std::vector<int64_t> sizes_;
};

class Split final : public MultiOperator {
 public:
  Split(int axis, std::span<const int64_t> sizes)
      : sizes_(sizes.begin(), sizes.end()), axis_(axis) {}

  std::string_view name() const override { return "Split"; }
  bool is_view() const override { return true; }

  std::vector<Tensor> forward(Inputs in) override {
    const Tensor& x = in[0];
    std::vector<Tensor> parts;
    int64_t start = 0;
    for (const int64_t size : sizes_) {
      if (size < 0 || size > x.size(axis_) - start) refuse(x);
      parts.emplace_back(x.array().slice(axis_, start, size),
                         lod_if(axis_ != 0 || sizes_.size() == 1, x));
      start += size;
    }
    if (start != x.size(axis_)) refuse(x);
    return parts;
  }

  Gradients backward(Inputs grads) override { return {concat(grads, axis_)}; }

 private:
  [[noreturn]] void refuse(const Tensor& x) const {
    throw ShapeError("split: the sizes [{}] do not divide up axis {} of {}",
                     fmt::join(sizes_, ", "), axis_, x.shape());
  }

  std::vector<int64_t> sizes_;
  int axis_;
};

Inputs split_into(const Tensor& x, std::span<const int64_t> sizes, int axis) {
  return detail::perform_views<Split>(x, resolve_axis("split", axis, x.rank()), sizes);
}

}  // namespace

Tensor concat(const Inputs& tensors, int axis) {
  if (tensors.empty()) throw ValueError("concat: the list of tensors is empty");
  const Inputs parts = detail::promote_all("concat", tensors);
  return perform<Concat>(parts, resolve_axis("concat", axis, parts[0].rank()));
}

Tensor stack(const Inputs& tensors, int axis) {
  if (tensors.empty()) throw ValueError("stack: the list of tensors is empty");
  Inputs layers = detail::promote_all("stack", tensors);
  axis = resolve_axis("stack", axis, tensors[0].rank() + 1);
  for (Tensor& layer : layers) {
    if (layer.shape() != tensors[0].shape())
      throw ShapeError("stack: shapes {} and {} differ", tensors[0].shape(), layer.shape());
    layer = expand_dims(layer, axis);
  }
  return perform<Concat>(layers, axis);
}

Inputs detail::pieces_of(const Tensor& x, int64_t size, int axis) try {
  if (size < 1) throw ValueError("split: the size is {}; it must be at least 1", size);
  const int64_t total = x.size(resolve_axis("split", axis, x.rank()));
  SmallVector<int64_t, 4> sizes(total / size, size);
  if (total % size != 0 || total == 0) sizes.push_back(total % size);
  return split_into(x, sizes, axis);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("splitting a tensor");
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int axis) {
  return detail::pieces_of(x, size, axis);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int axis) {
  return split_into(x, sizes, axis);
}

std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis) try {
  if (count < 1) throw ValueError("chunk: the count is {}; it must be at least 1", count);
  const int64_t total = x.size(resolve_axis("chunk", axis, x.rank()));
  if (total == 0) return split(x, std::vector<int64_t>(count, 0), axis);
  return split(x, (total - 1) / count + 1, axis);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("splitting a tensor");
}

std::vector<Tensor> unbind(const Tensor& x, int axis) try {
  axis = resolve_axis("unbind", axis, x.rank());
  std::vector<Tensor> parts = split(x, std::vector<int64_t>(x.size(axis), 1), axis);
  for (Tensor& part : parts) part = squeeze(part, axis);
  return parts;
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("splitting a tensor");
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, Scalar value) {
  if (transcribing()) {
    return transcribe("pad", {x}, {axis, before, after, value},
                      [&] { return pad(x, axis, before, after, value); });
  }
  axis = resolve_axis("pad", axis, x.rank());
  const int64_t size = x.size(axis);
  if (before < -size || after < -size ||
      std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) < -size) {
    throw ShapeError("pad: {} before and {} after would crop more than axis {} of {} has", before,
                     after, axis, x.shape());
  }
  const auto margin = [&](int64_t count) {
    return expand(Tensor(kernels::full({}, value, x.dtype(), x.device())),
                  x.shape().with_size(axis, count));
  };
  Inputs parts = {x};
  if (before < 0 || after < 0)
    parts[0] = slice(x, axis, std::max<int64_t>(-before, 0), size + std::min<int64_t>(after, 0));
  if (before > 0) parts.insert(0, margin(before));
  if (after > 0) parts.push_back(margin(after));
  return perform<Concat>(parts, axis);
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode) {
  if (transcribing()) {
    return transcribe("pad_with_itself", {x}, {axis, before, after, mode},
                      [&] { return pad(x, axis, before, after, mode); });
  }
  axis = resolve_axis("pad", axis, x.rank());
  const int64_t size = x.size(axis);
  const int64_t most = mode == PadMode::reflect ? std::max<int64_t>(size - 1, 0) : size;
  if (std::max(before, after) > most && (mode != PadMode::replicate || size == 0)) {
    throw ShapeError("pad: in this mode axis {} of {} gives at most {} on each side, not {}", axis,
                     x.shape(), most, std::max(before, after));
  }
  const auto margin = [&](int64_t count, bool at_end) {
    const auto edge = [&](int64_t width, int64_t gap, bool last) {
      const int64_t start = last ? size - gap - width : gap;
      return slice(x, axis, start, start + width);
    };
    if (mode == PadMode::reflect) return flip(edge(count, 1, at_end), axis);
    if (mode == PadMode::circular) return edge(count, 0, !at_end);
    return broadcast_to(edge(1, 0, at_end), x.shape().with_size(axis, count));
  };
  Inputs parts = {x};
  if (before < 0 || after < 0)
    parts[0] = pad(x, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  if (before > 0) parts.insert(0, margin(before, false));
  if (after > 0) parts.push_back(margin(after, true));
  return perform<Concat>(parts, axis);
}

Tensor roll(const Tensor& x, int64_t shift, int axis) {
  if (transcribing()) {
    return transcribe("Roll", {x}, {axis, shift}, [&] { return roll(x, shift, axis); });
  }
  axis = resolve_axis("roll", axis, x.rank());
  const int64_t size = x.size(axis);
  const int64_t leaving = size == 0 ? 0 : (shift % size + size) % size;
  const Inputs parts = split_into(x, std::array{size - leaving, leaving}, axis);
  return perform<Concat>({parts[1], parts[0]}, axis);
}

detail::Entries detail::join_ops() {
  const auto joined = [](const Inputs& in) { return concat(in, -1); };
  const auto padded = [](const Tensor& x) { return pad(x, 0, 2, -1, 0.5); };
  const auto ends = [](const Tensor& x) {
    const std::vector<Tensor> parts = split(x, 2, -1);
    return parts.front() * parts.back();
  };
  return {
      {"Concat",
       "each input gets its own slice of g",
       {{joined, {{2, 3}, {2, 0}, {2, 1}}}, {joined, {{0, 3}, {0, 1}}}, {padded, {{3, 2}}}}},
      {"Split",
       "dx = concat of the parts' g, with zeros for the unused",
       {{ends, {{3, 5}}}, {ends, {{0, 5}}}}},
  };
}

}  // namespace spool
