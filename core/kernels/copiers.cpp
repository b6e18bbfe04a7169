// The inner loops of a copy. Elements are only moved, so one loop serves all types of a width.
#include <spool/core/kernels/copy.h>

#include <algorithm>
#include <cstring>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/copiers.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/simd-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void move_element(T* to, const T* from) {
  std::memcpy(to, from, sizeof(T));
}

// In strips, so that a strided source stays in the cache from one row to the next.
template <class T>
void copy_one_by_one(const Tile& tile) {
  constexpr int64_t strip = 32;
  const auto [rows, columns, planes] = tile;
  for (int64_t first = 0; first < columns; first += strip) {
    const int64_t last = std::min(first + strip, columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = first; i < last; ++i)
        move_element(&planes[0].template at<T>(row, i), &planes[1].template at<T>(row, i));
    }
  }
}

void copy_bytes(const Tile& tile) {
  const Plane& to = tile.planes[0];
  const Plane& from = tile.planes[1];
  if (to.column_stride != 1 || from.column_stride != 1) return copy_one_by_one<std::byte>(tile);
  for (int64_t row = 0; row < tile.rows; ++row)
    std::memcpy(to.row<std::byte>(row), from.row<std::byte>(row), tile.columns);
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

template <class T>
void copy_tile(const Tile& tile) {
  copy_one_by_one<T>(tile);
}

#else

template <class T, Along Source>
void copy_rows(const Tile& tile) {
  const auto [rows, columns, planes] = tile;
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
void copy_turned(const Tile& tile) {
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(D()));
  constexpr int64_t band = 256;  // rows of the result that stay in the cache while they fill up
  const auto [rows, columns, planes] = tile;
  if (columns < width) {
    if constexpr (width > block<T>) return copy_turned<T, hn::Half<D>>(tile);
    return copy_one_by_one<T>(tile);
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
void copy_tile(const Tile& tile) {
  const Plane& to = tile.planes[0];
  const Plane& from = tile.planes[1];
  if (tile.rows == 0 || tile.columns == 0) return;
  if (to.column_stride != 1) {
    if (to.row_stride != 1) return copy_one_by_one<T>(tile);
    const Plane turned{from.data, from.column_stride, from.row_stride};
    return copy_tile<T>({tile.columns, tile.rows, {Plane{to.data, to.column_stride, 1}, turned}});
  }
  if (tile.columns < block<T>) return copy_one_by_one<T>(tile);
  if (from.column_stride == 1) return copy_rows<T, Along::dense>(tile);
  if (from.column_stride == 0) return copy_rows<T, Along::constant>(tile);
  if (from.row_stride == 1 && tile.rows >= block<T>) return copy_turned<T, Tag<T>>(tile);
  copy_one_by_one<T>(tile);
}

#endif

TileKernel find_copier(int64_t width) {
  return width == 4 ? copy_tile<float> : width == 8 ? copy_tile<double> : copy_bytes;
}

}  // namespace
}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels {

HWY_EXPORT(find_copier);

TileKernel copy_kernel(int64_t width) { return HWY_DYNAMIC_DISPATCH(find_copier)(width); }

}  // namespace spool::detail::kernels
#endif
