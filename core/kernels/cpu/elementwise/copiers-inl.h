// The inner loops of a copy. Elements are only moved, so one loop serves all types of a width.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>

#include <algorithm>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void move_element(T* to, const T* from) {
  std::memcpy(to, from, sizeof(T));
}

// In strips, so that a strided source stays in the cache from one row to the next.
template <class T>
void copy_one_by_one(const Slab& slab) {
  constexpr int64_t strip = 32;
  const auto [rows, columns, planes] = slab;
  if (columns < 4 && rows > 4) {
    const auto turned = [](const Plane& x) { return Plane{x.data, x.column_stride, x.row_stride}; };
    return copy_one_by_one<T>({columns, rows, {turned(planes[0]), turned(planes[1])}});
  }
  for (int64_t first = 0; first < columns; first += strip) {
    const int64_t last = std::min(first + strip, columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = first; i < last; ++i)
        move_element(&planes[0].template at<T>(row, i), &planes[1].template at<T>(row, i));
    }
  }
}

template <class T>
void copy_small(const Slab& slab) {
  const Plane& to = slab.planes[0];
  const Plane& from = slab.planes[1];
  if (to.column_stride != 1 || from.column_stride != 1) return copy_one_by_one<T>(slab);
  for (int64_t row = 0; row < slab.rows; ++row)
    std::memmove(to.row<T>(row), from.row<T>(row), slab.columns * sizeof(T));
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

template <class T>
void copy_slab(const Slab& slab) {
  copy_one_by_one<T>(slab);
}

#else

template <class T, Along Source>
void copy_rows(const Slab& slab) {
  const auto [rows, columns, planes] = slab;
  for (int64_t row = 0; row < rows; ++row) {
    T* out = planes[0].template row<T>(row);
    const Row<T, Source> in(planes[1], row);
#pragma GCC unroll 4
    for (int64_t i = 0; i + lanes<T> < columns; i += lanes<T>) store(in.at(i), out + i);
    store_last(in.last(columns), out, columns);
  }
}

// The elements in 128 bits, within which lanes are cheap to shuffle.
template <class T>
constexpr int64_t block = 16 / sizeof(T);

// A vector whose blocks of 128 bits lie `stride` apart.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_blocks(D tag, const T* from, int64_t stride) {
  constexpr int64_t count = hn::MaxLanes(D()) / block<T>;
  if constexpr (count == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, from + count / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

// Fills one block's count of dense rows, each with a vector, from dense columns.
template <class D, class T>
HWY_INLINE void turn(D tag, T* to, int64_t to_stride, const T* from, int64_t from_stride) {
  const auto column = [&](int64_t i) HWY_ATTR {
    return load_blocks(tag, from + i * from_stride, block<T> * from_stride);
  };
  const auto zip = [&](auto a, auto b, T* first) HWY_ATTR {
    hn::StoreU(hn::InterleaveLower(tag, a, b), tag, first);
    hn::StoreU(hn::InterleaveUpper(tag, a, b), tag, first + to_stride);
  };
  if constexpr (block<T> == 2) {
    zip(column(0), column(1), to);
  } else {
    const auto [a, b, c, d] = std::array{column(0), column(1), column(2), column(3)};
    zip(hn::InterleaveLower(tag, a, c), hn::InterleaveLower(tag, b, d), to);
    zip(hn::InterleaveUpper(tag, a, c), hn::InterleaveUpper(tag, b, d), to + 2 * to_stride);
  }
}

// Dense columns become dense rows. The last piece on each side overlaps the one before it.
template <class T, class D>
void copy_turned(const Slab& slab) {
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(D()));
  constexpr int64_t band = 256;  // rows of the result that stay in the cache while they fill up
  const auto [rows, columns, planes] = slab;
  if (columns < width) {
    if constexpr (width > block<T>) return copy_turned<T, hn::Half<D>>(slab);
    return copy_one_by_one<T>(slab);
  }
  const int64_t to_stride = planes[0].row_stride;
  const int64_t from_stride = planes[1].column_stride;
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t next_column = 0; next_column < columns; next_column += width) {
      const int64_t column = std::min(next_column, columns - width);
      T* to = planes[0].template row<T>(0) + column;
      const T* from = planes[1].template row<T>(0) + column * from_stride;
      for (int64_t next = first; next < std::min(first + band, rows); next += block<T>) {
        const int64_t row = std::min(next, rows - block<T>);
        turn(D(), to + row * to_stride, to_stride, from + row, from_stride);
      }
    }
  }
}

template <class T>
void copy_slab(const Slab& slab) {
  const Plane& to = slab.planes[0];
  const Plane& from = slab.planes[1];
  if (slab.rows == 0 || slab.columns == 0) return;
  if (to.column_stride != 1) {
    if (to.row_stride != 1) return copy_one_by_one<T>(slab);
    const Plane turned{from.data, from.column_stride, from.row_stride};
    return copy_slab<T>({slab.columns, slab.rows, {Plane{to.data, to.column_stride, 1}, turned}});
  }
  if (slab.columns < block<T>) return copy_one_by_one<T>(slab);
  if (from.column_stride == 1) return copy_rows<T, Along::dense>(slab);
  if (from.column_stride == 0) return copy_rows<T, Along::constant>(slab);
  if (from.row_stride == 1 && slab.rows >= block<T>) return copy_turned<T, Tag<T>>(slab);
  copy_one_by_one<T>(slab);
}

#endif

SlabKernel find_copier(int64_t width) {
  switch (width) {
    case 1: return copy_small<uint8_t>;
    case 2: return copy_small<uint16_t>;
    case 4: return copy_slab<float>;
    case 8: return copy_slab<double>;
    default: throw DTypeError("no kernel copies elements of {} bytes", width);
  }
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
