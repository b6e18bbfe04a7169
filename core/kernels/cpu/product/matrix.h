#pragma once

#include <spool/core/array.h>
#include <spool/core/kernels/cpu/loop/slab.h>

namespace spool::detail::kernels::cpu {

/// Strided elements whose sizes the user knows.
template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  /// Number `index` of the matrices in the last two axes of an array.
  static Matrix of(const Array& array, int64_t index = 0) {
    if (array.numel() == 0) return {array.data<T>(), 0, 0};
    T* start = array.data<T>();
    for (int axis = array.rank() - 2; axis-- > 0; index /= array.size(axis))
      start += index % array.size(axis) * array.stride(axis);
    return {start, array.stride(array.rank() - 2), array.stride(array.rank() - 1)};
  }

  T* at(int64_t row, int64_t column = 0) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix from(int64_t row, int64_t column = 0) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Plane plane() const { return {reinterpret_cast<std::byte*>(data), row_stride, column_stride}; }
};

}  // namespace spool::detail::kernels::cpu
