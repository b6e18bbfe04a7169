#include <spool/core/detail/float16.h>
#include <spool/core/kernels/primitives/generate.h>
#include <spool/ops/detail/family.h>

#include <cmath>

namespace spool {
namespace {

int64_t count_integers(int64_t start, int64_t stop, int64_t step) {
  if (step > 0 ? stop <= start : stop >= start) return 0;
  const auto distance = [](int64_t from, int64_t to) {
    return static_cast<uint64_t>(to) - static_cast<uint64_t>(from);
  };
  const uint64_t steps = step > 0 ? (distance(start, stop) - 1) / distance(0, step)
                                  : (distance(stop, start) - 1) / distance(step, 0);
  return detail::Size(steps + 1).value;
}

}  // namespace

NestedList::NestedList(std::initializer_list<NestedList> items) {
  if (items.size() > 0) shape_ = items.begin()->shape_;
  for (const NestedList& item : items) {
    if (item.shape_ != shape_) {
      throw ShapeError(
          "tensor: a list mixes items of shapes {} and {}. For rows of different "
          "lengths, give a flat list a LoD.",
          shape_, item.shape_);
    }
    values_.append(item.values_);
  }
  shape_ = shape_.with_axis(0, std::ssize(items));
}

Tensor tensor(const NestedList& list, DType dtype) {
  const Array array = Array::for_host(list.shape_, dtype);
  detail::dispatch_stored(dtype, [&]<class T>() {
    std::ranges::transform(list.values_, array.data<T>(), detail::as_element<T>);
  });
  return detail::on_default_device(array);
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }
Tensor full(const Shape& shape, Scalar value, DType dtype) {
  return Tensor(kernels::full(shape, value, dtype, default_device()));
}

Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }
Tensor full_like(const Tensor& x, Scalar value) {
  return Tensor(kernels::full(x.shape(), value, x.dtype(), x.device()), x.lod());
}

Tensor arange(Scalar stop, std::optional<DType> dtype) { return arange(0, stop, 1, dtype); }

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype) {
  const double steps = (stop.to<double>() - start.to<double>()) / step.to<double>();
  if (!std::isfinite(steps) || steps < 0) {
    throw ValueError("arange: steps of {} do not lead from {} to {}", step.to<double>(),
                     start.to<double>(), stop.to<double>());
  }
  const bool whole = !is_floating(promote(promote(start.dtype(), stop.dtype()), step.dtype()));
  const int64_t count =
      whole ? count_integers(start.to<int64_t>(), stop.to<int64_t>(), step.to<int64_t>())
            : detail::convert<int64_t>(std::ceil(steps));
  const DType made = dtype.value_or(whole ? DType::i64 : DType::f32);
  const auto ramp = [&] {
    return Tensor(kernels::ramp(count, start, step, made, default_device()));
  };
  return transcribing() ? transcribe("arange", {}, {start, stop, step}, ramp) : ramp();
}

Tensor linspace(double start, double stop, int64_t count, DType dtype) {
  if (transcribing()) {
    return transcribe("linspace", {}, {start, stop, count},
                      [&] { return linspace(start, stop, count, dtype); });
  }
  if (count < 0) throw ValueError("linspace: the count is {}; it must not be negative", count);
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  Array values = kernels::ramp(count, start, step, dtype, default_device());
  if (count > 1)
    kernels::fill(values.select(0, count - 1), stop);  // exactly, whatever the rounding
  return Tensor(std::move(values));
}

Tensor eye(int64_t size, DType dtype) { return eye(size, size, dtype); }

Tensor eye(int64_t rows, int64_t columns, DType dtype) {
  if (transcribing()) {
    return transcribe("eye", {}, {rows, columns}, [&] { return eye(rows, columns, dtype); });
  }
  Array matrix = kernels::full({rows, columns}, 0, dtype, default_device());
  if (matrix.numel() > 0) kernels::fill(matrix.view({std::min(rows, columns)}, {columns + 1}), 1);
  return Tensor(std::move(matrix));
}

Tensor detail::on_default_device(const Array& values) {
  return Tensor(kernels::move_to(values, default_device()));
}

void detail::require_count(std::string_view op, size_t count, const Shape& shape) {
  if (std::cmp_not_equal(count, shape.numel())) {
    throw ShapeError("{}: there are {} values, but the shape {} has {} elements", op, count, shape,
                     shape.numel());
  }
}

}  // namespace spool
