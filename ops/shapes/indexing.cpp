#include <spool/autograd/detail/write.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/shapes/detail/write.h>
#include <spool/ops/shapes/indexing.h>

namespace spool {
namespace {

using detail::checked_indices;
using detail::lod_if;
using detail::paired_lod;
using detail::resolve_axis;

// Zeros that take no memory, for a gradient to be scattered into.
Tensor blank(const Shape& shape, DType dtype) { return broadcast_to(zeros({}, dtype), shape); }

Array spread(const Tensor& list, int axis, const Shape& shape) {
  return kernels::spread(list.array(), axis, shape);
}

[[noreturn]] void refuse_index(const kernels::CheckFailure& failure, int64_t index) {
  throw IndexError("{}: index {} is out of range for axis {} of {}", failure.op, index,
                   failure.axis, failure.shape);
}

Tensor checked_list(std::string_view op, const Tensor& x, int axis, const Tensor& indices) {
  if (indices.rank() > 1)
    throw ShapeError("{}: the indices must be a list, but their shape is {}", op, indices.shape());
  return checked_indices(op, indices, x.shape(), axis);
}

Tensor checked_grid(std::string_view op, const Tensor& x, int axis, const Tensor& indices) {
  bool fits = indices.rank() == x.rank();
  for (int other = 0; fits && other < x.rank(); ++other)
    fits = other == axis || indices.size(other) <= x.size(other);
  if (!fits) {
    throw ShapeError(
        "{}: indices of shape {} must have the rank of {}, and be no larger on any axis but {}", op,
        indices.shape(), x.shape(), axis);
  }
  return checked_indices(op, indices, x.shape(), axis);
}

void require_values(std::string_view op, const Tensor& values, const Shape& shape) {
  if (values.shape() != shape) {
    throw ShapeError("{}: the values have shape {}, but the indices call for {}", op,
                     values.shape(), shape);
  }
}

// The Operators below take (x, indices) or (x, indices, values), and work along one axis.
class Indexed : public Operator {
 public:
  explicit Indexed(int axis) : axis_(axis) {}

 protected:
  int axis_;
};

struct IndexSelect final : Indexed {
  using Indexed::Indexed;
  std::string_view name() const override { return "IndexSelect"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const Tensor indices = checked_list("index_select", x, axis_, in[1]);
    save_constant(indices);
    const Shape shape = x.shape().with_size(axis_, indices.numel());
    return Tensor(kernels::gather(x.array(), axis_, spread(indices, axis_, shape)),
                  axis_ == 0 ? indices.lod() : x.lod());
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor indices = saved(0);
    const Tensor list = indices.rank() == 0 ? expand_dims(indices, 0) : indices;
    return {detail::gradient_of_look_up(axis_, list, grad), {}};
  }
};

struct IndexAdd final : Indexed {
  using Indexed::Indexed;
  std::string_view name() const override { return "IndexAdd"; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const Tensor& values = in[2];
    const Tensor indices = checked_list("index_add", x, axis_, in[1]);
    require_values("index_add", values, x.shape().with_size(axis_, indices.numel()));
    save_constant(indices);
    Tensor y(kernels::pack(x.array()),
             paired_lod("index_add", x.lod(), lod_if(axis_ != 0, values)));
    kernels::scatter_add(y.array(), axis_, spread(indices, axis_, values.shape()), values.array());
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    return {grad, {}, needs_grad(2) ? index_select(grad, axis_, saved(0)) : Tensor()};
  }
};

struct Gather final : Indexed {
  using Indexed::Indexed;
  std::string_view name() const override { return "Gather"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const Tensor indices = checked_grid("gather", x, axis_, in[1]);
    save_constant(indices);
    const bool same_rows = axis_ != 0 && indices.size(0) == x.size(0);
    return Tensor(kernels::gather(x.array(), axis_, indices.array()),
                  paired_lod("gather", lod_if(same_rows, x), indices.lod()));
  }

  Gradients backward(const Tensor& grad) override {
    return {scatter_add(blank(input_shape(0), grad.dtype()), axis_, saved(0), grad), {}};
  }
};

// A copy of x, into which a kernel scatters the values.
class Scattering : public Indexed {
 public:
  using Indexed::Indexed;

 protected:
  Tensor scattered(std::string_view op, const Inputs& in, decltype(kernels::scatter)& kernel) {
    const Tensor& x = in[0];
    const Tensor& values = in[2];
    const Tensor indices = checked_grid(op, x, axis_, in[1]);
    require_values(op, values, indices.shape());
    save_constant(indices);
    const Lod sources = paired_lod(op, indices.lod(), values.lod());
    const bool same_rows = axis_ != 0 && indices.size(0) == x.size(0);
    Tensor y(kernels::pack(x.array()), paired_lod(op, x.lod(), same_rows ? sources : Lod()));
    kernel(y.array(), axis_, indices.array(), values.array());
    return y;
  }
};

struct ScatterAdd final : Scattering {
  using Scattering::Scattering;
  std::string_view name() const override { return "ScatterAdd"; }

  Tensor forward(Inputs in) override { return scattered("scatter_add", in, kernels::scatter_add); }

  Gradients backward(const Tensor& grad) override {
    return {grad, {}, needs_grad(2) ? gather(grad, axis_, saved(0)) : Tensor()};
  }
};

struct Scatter final : Scattering {
  using Scattering::Scattering;
  std::string_view name() const override { return "Scatter"; }

  Tensor forward(Inputs in) override { return scattered("scatter", in, kernels::scatter); }

  Gradients backward(const Tensor& grad) override {
    const Tensor indices = saved(0);
    return {needs_grad(0) ? scatter(grad, axis_, indices, 0) : Tensor(),
            {},
            needs_grad(2) ? where(detail::last_at_their_places(indices, axis_, grad.size(axis_)),
                                  gather(grad, axis_, indices), 0)
                          : Tensor()};
  }
};

template <class Op>
Tensor record_with_values(std::string_view op, const Tensor& x, int axis, const Tensor& indices,
                          const Tensor& values) {
  const Inputs promoted = detail::promote_all(op, {x, values});
  return perform<Op>({promoted[0], indices, promoted[1]}, resolve_axis(op, axis, x.rank()));
}

}  // namespace

Tensor detail::checked_indices(std::string_view op, const Tensor& indices, const Shape& shape,
                               int axis) {
  if (!is_integer(indices.dtype())) {
    throw DTypeError("{}: the indices are {}, not integers. Use cast(indices, DType::i64).", op,
                     indices.dtype());
  }
  Tensor wide = cast(indices, DType::i64);
  kernels::check(wide.array(), {shape[axis], {refuse_index, op, shape, axis}});
  return wide;
}

// Each writes its place along the axis, and reads it back.
Tensor detail::last_at_their_places(const Tensor& grid, int axis, int64_t size) {
  const Array indices = kernels::without_repeats(grid.array(), axis);
  const Array places = spread(arange(indices.size(axis)), axis, indices.shape());
  const Array board(indices.shape().with_size(axis, size), DType::i64, indices.device());
  kernels::scatter(board, axis, indices, places);
  return equal(Tensor(kernels::gather(board, axis, indices)), Tensor(places));
}

Tensor index_select(const Tensor& x, int axis, const Tensor& indices) {
  return perform<IndexSelect>({x, indices}, resolve_axis("index_select", axis, x.rank()));
}

Tensor index_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& values) {
  return record_with_values<IndexAdd>("index_add", x, axis, indices, values);
}

Tensor gather(const Tensor& x, int axis, const Tensor& indices) {
  return perform<Gather>({x, indices}, resolve_axis("gather", axis, x.rank()));
}

Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& values) {
  return record_with_values<ScatterAdd>("scatter_add", x, axis, indices, values);
}

Tensor scatter(const Tensor& x, int axis, const Tensor& indices, const Operand& values) {
  detail::require_defined("scatter", x);
  const Tensor each =
      values.is_tensor()
          ? values.tensor()
          : broadcast_to(to(detail::to_tensor(values, detail::common_dtype(x, values)), x.device()),
                         indices.shape());
  return record_with_values<Scatter>("scatter", x, axis, indices, each);
}

void index_assign(Tensor target, int axis, const Tensor& indices, const Operand& values) {
  constexpr std::string_view op = "index_assign";
  axis = resolve_axis(op, axis, target.rank());
  detail::require_defined(op, values);
  detail::check_reaches(op, indices, target);
  if (values.is_tensor()) detail::check_reaches(op, values.tensor(), target);
  const Tensor list = reshape(checked_list(op, target, axis, indices), {indices.numel()});
  const Tensor source = detail::to_tensor(values, target.dtype());
  const Shape shape = target.shape().with_size(axis, list.numel());
  // A copy that was picked is refused like a part of one.
  detail::check_writable(op, target.impl().pick ? expand_dims(target, 0) : target, {});
  if (!detail::broadcasts_to(source.shape(), shape)) require_values(op, source, shape);
  detail::write(op, target, source, {{}, list, axis});
}

Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype) {
  if (transcribing()) {
    return transcribe("one_hot", {indices}, {classes},
                      [&] { return one_hot(indices, classes, dtype); });
  }
  if (classes < 0) throw ValueError("one_hot: the count of classes is {}, below 0", classes);
  const int axis = indices.rank();
  const Shape shape = indices.shape().with_axis(axis, classes);
  const Array hot = checked_indices("one_hot", indices, shape, axis).array().expand_dims(axis);
  Tensor result(kernels::full(shape, 0, dtype, indices.device()), indices.lod());
  kernels::scatter(result.array(), axis, hot, kernels::number(1, dtype).broadcast_to(hot.shape()));
  return result;
}

detail::Entries detail::index_ops() {
  static const auto list = [] { return tensor({2, 0, 2, 1}, DType::i64); };
  static const auto grid = [](const Tensor& x) {
    return broadcast_to(list(), x.shape().with_size(-1, 4));
  };
  const auto selected = [](const Tensor& x) { return index_select(x, 0, list()); };
  const auto added = [](const Tensor& x, const Tensor& values) {
    return index_add(x, 0, list(), values);
  };
  const auto gathered = [](const Tensor& x) { return gather(x, -1, grid(x)); };
  const auto scattered = [](const Tensor& x, const Tensor& values) {
    return scatter_add(x, -1, grid(x), values);
  };
  const auto replaced = [](const Tensor& x, const Tensor& values) {
    return scatter(x, -1, grid(x), values);
  };
  return {
      {"Gather",
       "dx = scatter_add(zeros, axis, indices, g)",
       {{gathered, {{2, 3}}}, {gathered, {{0, 3}}}}},
      {"IndexAdd",
       "dx = g, dvalues = index_select(g, axis, indices)",
       {{added, {{3, 2}, {4, 2}}}, {added, {{3, 0}, {4, 0}}}}},
      {"IndexSelect",
       "dx = index_add(zeros, axis, indices, g)",
       {{selected, {{4, 3}}}, {selected, {{3, 0}}}}},
      {"Scatter",
       "dx = scatter(g, axis, indices, 0), dvalues = gather(g, axis, indices) where they stayed",
       {{replaced, {{2, 5}, {2, 4}}}, {replaced, {{0, 3}, {0, 4}}}}},
      {"ScatterAdd",
       "dx = g, dvalues = gather(g, axis, indices)",
       {{scattered, {{2, 3}, {2, 4}}}, {scattered, {{0, 3}, {0, 4}}}}},
  };
}

}  // namespace spool
