#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/loop.h>
#include <spool/core/kernels/plain.h>

#include <algorithm>
#include <cstring>

namespace spool::detail::kernels {
namespace {

// Elements are moved as bytes, which is valid for every type of their width.
template <int64_t Width>
void copy_tile(const Tile& tile) {
  const auto [rows, columns, planes] = tile;
  const Plane to = planes[0];
  const Plane from = planes[1];
  const auto address = [](const Plane& plane, int64_t row, int64_t column) {
    return plane.data + (row * plane.row_stride + column * plane.column_stride) * Width;
  };

  if (to.column_stride == 1 && from.column_stride == 1 && columns * Width >= 32) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(address(to, row, 0), address(from, row, 0), columns * Width);
    }
  } else if (to.column_stride == 1 && from.column_stride == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      std::array<std::byte, Width> value;
      std::memcpy(value.data(), address(from, row, 0), Width);
      std::byte* out = address(to, row, 0);
      for (int64_t i = 0; i < columns; ++i) std::memcpy(out + i * Width, value.data(), Width);
    }
  } else {
    // In strips, so that a transposed source stays in the cache from one row to the next.
    constexpr int64_t strip = 32;
    for (int64_t first = 0; first < columns; first += strip) {
      const int64_t last = std::min(first + strip, columns);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = first; i < last; ++i) {
          std::memcpy(address(to, row, i), address(from, row, i), Width);
        }
      }
    }
  }
}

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

TileKernel copy_kernel(int64_t width) {
  return width == 4 ? copy_tile<4> : width == 8 ? copy_tile<8> : copy_tile<1>;
}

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
  if (auto view = array.try_reshape(shape)) return std::move(*view);
  return reshape(pack(array), shape);
}

}  // namespace spool::detail::kernels
