#include <spool/core/kernels/launch.h>

#include <algorithm>

namespace spool::detail::kernels {

void copy(const Array& target, const Array& source) { launch(Copy(), {&source}, {&target}); }

void fill(const Array& target, Scalar value) {
  const Array one = number(value, target.dtype());
  launch(Copy(), {&one}, {&target});
}

Array full(const Shape& shape, Scalar value, DType dtype, Device device) {
  Array result(shape, dtype, device);
  if (device.is_cpu() && result.numel() <= 1024 &&
      !interceptor()) {  // quicker than planning a loop
    dispatch_stored(
        dtype, [&]<class T>() { std::ranges::fill(result.elements<T>(), as_element<T>(value)); });
  } else {
    fill(result, value);
  }
  return result;
}

Array number(Scalar value, DType dtype) {
  Array result = Array::for_host({}, dtype);
  dispatch_stored(dtype, [&]<class T>() { *result.data<T>() = as_element<T>(value); });
  return result;
}

Array clone(const Array& array) { return cast(array, array.dtype()); }

Array clone_with_gaps(const Array& array) {
  if (array.is_dense()) return clone(array);
  const AxisOrder order = array.memory_order();
  Strides strides = array.strides();
  Shape distinct = array.shape();
  int64_t old_extent = 1;
  int64_t extent = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const int axis = order[i];
    int64_t& stride = strides[axis];
    if (stride == 0 || array.size(axis) == 1) {
      distinct[axis] = 1;
      continue;
    }
    const bool has_gap = std::exchange(old_extent, stride * array.size(axis)) != stride;
    stride = !has_gap ? extent : stride > extent ? std::min(stride, 2 * extent) : 2 * extent;
    extent = stride * array.size(axis);
  }
  const Array room({extent}, array.dtype(), array.device());
  copy(room.view(distinct, strides), array.view(distinct, array.strides()));
  return room.view(array.shape(), strides);
}

Array cast(const Array& array, DType dtype) {
  Array result = Array::like(array, dtype);
  copy(result, array);
  return result;
}

Array pack(const Array& array) {
  Array result(array.shape(), array.dtype(), array.device());
  copy(result, array);
  return result;
}

Array contiguous(const Array& array) { return array.is_row_major() ? array : pack(array); }

Array reshape(const Array& array, const Shape& shape) {
  if (shape == array.shape()) return array;
  if (auto view = array.try_reshape(shape)) return std::move(*view);
  return reshape(pack(array), shape);
}

Array move_to(const Array& array, Device device) {
  if (array.device() == device) return array;
  Array result = Array::like(array, array.dtype(), device);
  copy(result, array);
  return result;
}

Array table(std::span<const int64_t> values, Device device) {
  const Array copied = Array::for_host({values.size()}, DType::i64);
  std::ranges::copy(values, copied.data<int64_t>());
  return move_to(copied, device);
}

}  // namespace spool::detail::kernels
