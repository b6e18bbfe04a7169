#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/loop.h>
#include <spool/core/kernels/plain.h>

#include <algorithm>

namespace spool::detail::kernels {
namespace {

TileKernel cast_kernel(DType to, DType from) {
  return dispatch(to, [&]<class To>() {
    return dispatch(from, []<class From>() -> TileKernel {
      return [](const Tile& tile) {
        plain_tile<To, From>(tile, [](From value) { return convert<To>(value); });
      };
    });
  });
}

}  // namespace

void copy(const Array& target, const Array& source) {
  const TileKernel kernel = target.dtype() == source.dtype()
                                ? copy_kernel(size_of(target.dtype()))
                                : cast_kernel(target.dtype(), source.dtype());
  for_each_element(target, std::array{&source}, kernel);
}

void fill(const Array& target, Scalar value) { copy(target, constant(value, target)); }

Array full(const Shape& shape, Scalar value, DType dtype) {
  Array result(shape, dtype);
  if (result.numel() <= 1024) {
    dispatch(dtype, [&]<class T>() { std::ranges::fill(result.elements<T>(), value.to<T>()); });
  } else {
    fill(result, value);
  }
  return result;
}

Array constant(Scalar value, const Array& partner) {
  return kernels::full({}, value, partner.dtype());
}

Array clone(const Array& array) { return cast(array, array.dtype()); }

Array cast(const Array& array, DType dtype) {
  Array result = Array::like(array, dtype);
  copy(result, array);
  return result;
}

Array pack(const Array& array) {
  Array result(array.shape(), array.dtype());
  copy(result, array);
  return result;
}

Array contiguous(const Array& array) { return array.is_row_major() ? array : pack(array); }

Array reshape(const Array& array, const Shape& shape) {
  if (shape == array.shape()) return array;
  if (auto view = array.try_reshape(shape)) return std::move(*view);
  return reshape(pack(array), shape);
}

}  // namespace spool::detail::kernels
