// The register block behind linear layers, convolution, attention and recurrence.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {

/// The vectors across the widest register block, whose sums take up three quarters of the
/// registers.
inline constexpr int panel_vectors = (HWY_TARGET & (HWY_AVX3 | HWY_NEON)) != 0 ? 4 : 2;

/// The columns that a product works on at once.
template <class T>
inline constexpr int64_t panel_width = panel_vectors * lanes<T>;

/// Offsets that grow evenly. Those of an image's patches do not, and are a list instead.
struct Steps {
  int64_t step;
  HWY_INLINE int64_t operator[](int64_t index) const { return index * step; }
};

/// out = bias + a b, or with `adds`, out += a b, for at most panel_width columns.
///
/// Each element is one chain of multiply-adds along the depth, so its bits do not depend on the
/// block that it falls into.
template <class T, class Offsets = Steps>
struct PanelProduct {
  int64_t rows, columns, depth;
  T* out;
  Offsets out_rows;
  const T* a;
  Offsets a_rows, a_columns;
  const T* b;  ///< its rows are dense, and can be read up to a whole vector
  int64_t b_stride;
  const T* bias = nullptr;
  bool adds = false;
  const T* bias_of_rows = nullptr;  ///< in place of `bias`
};

// The sums of a block that hangs over the edge of the result.
template <class T, class Offsets>
HWY_NOINLINE void store_partly(const PanelProduct<T, Offsets>& product, int64_t first, int64_t rows,
                               const T* sums) {
  for (int64_t row = first; row < first + rows; ++row) {
    T* out = product.out + product.out_rows[row];
    if (product.columns <= std::min<int64_t>(3, lanes<T>)) {  // quicker than a masked store
      for (int64_t i = 0; i < 3; ++i) {
        if (i < product.columns) out[i] = product.adds ? sums[i] + out[i] : sums[i];
      }
      sums += lanes<T>;
      continue;
    }
    for (int64_t i = 0; i < product.columns; i += lanes<T>, sums += lanes<T>) {
      const int64_t count = product.columns - i;
      store_up_to(product.adds ? load(sums) + load_up_to(out + i, count) : load(sums), out + i,
                  count);
    }
  }
}

// Height rows of Width vectors stay in registers all through the sum.
template <int Height, int Width, bool Lanewise, class T, class Offsets>
HWY_INLINE void multiply_rows(const PanelProduct<T, Offsets>& product, int64_t first) {
  const int64_t rows = std::min<int64_t>(Height, product.rows - first);
  const T* lines[Height];
  Vector<T> sums[Height][Width];
#pragma GCC unroll 4
  for (int j = 0; j < Width; ++j) {
    const int64_t column = j * lanes<T>;
    const Vector<T> bias = product.bias
                               ? load_up_to(product.bias + column, product.columns - column)
                               : hn::Zero(Tag<T>());
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) sums[i][j] = bias;
  }
  if (HWY_UNLIKELY(product.bias_of_rows != nullptr)) {
#pragma GCC unroll 24
    for (int i = 0; i < Height * Width; ++i)
      sums[i / Width][i % Width] =
          hn::Set(Tag<T>(), product.bias_of_rows[first + (i / Width < rows ? i / Width : 0)]);
  }
  // Spare rows read the first one again, and are not stored.
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i)
    lines[i] = product.a + product.a_rows[first + (i < rows ? i : 0)];

  const Offsets a_columns = product.a_columns;
  const T* b = product.b;
#pragma GCC unroll 2
  for (int64_t k = 0; k < product.depth; ++k, b += product.b_stride) {
    const int64_t offset = a_columns[k];
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      const Vector<T> factor = Lanewise ? load_up_to(lines[i] + offset, product.columns)
                                        : hn::Set(Tag<T>(), lines[i][offset]);
#pragma GCC unroll 4
      for (int j = 0; j < Width; ++j)
        sums[i][j] = hn::MulAdd(factor, load(b + j * lanes<T>), sums[i][j]);
    }
  }

  if (HWY_UNLIKELY(rows < Height || product.columns < Width * lanes<T>)) {
    T spilled[Height * Width * lanes<T>];
#pragma GCC unroll 24
    for (int i = 0; i < Height * Width; ++i)
      store(sums[i / Width][i % Width], spilled + i * lanes<T>);
    return store_partly(product, first, rows, spilled);
  }
  T* const out = product.out;
  const Offsets out_rows = product.out_rows;
  const bool adds = product.adds;
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
    T* to = out + out_rows[first + i];
#pragma GCC unroll 4
    for (int j = 0; j < Width; ++j, to += lanes<T>)
      store(adds ? sums[i][j] + load(to) : sums[i][j], to);
  }
}

/// For columns that take up exactly Width vectors. With Lanewise, column n takes its factor from n
/// places after the element of `a`, as in a depthwise convolution.
template <int Width, bool Lanewise = false, class T, class Offsets>
HWY_NOINLINE void multiply_vectors(const PanelProduct<T, Offsets>& product) {
  // It takes eight sums to keep the multipliers busy, so 4 + 4 rows beat 6 + 2.
  constexpr int tall = Width == 1 ? 8 : 6;
  for (int64_t row = 0; row < product.rows;) {
    const int64_t left = product.rows - row;
    if (left <= 4 || (tall == 6 && (left == 7 || left == 8))) {
      multiply_rows<4, Width, Lanewise>(product, row);
      row += 4;
    } else {
      multiply_rows<tall, Width, Lanewise>(product, row);
      row += tall;
    }
  }
}

template <int Width = panel_vectors, class T, class Offsets>
HWY_INLINE void multiply_panel(const PanelProduct<T, Offsets>& product) {
  if constexpr (Width > 1) {
    if (product.columns <= (Width - 1) * lanes<T>) return multiply_panel<Width - 1>(product);
  }
  multiply_vectors<Width>(product);
}

/// For any count of columns, where each panel of `b` starts `panel_stride` after the last.
template <class T, class Offsets>
HWY_INLINE void multiply_panels(PanelProduct<T, Offsets>&& product, int64_t panel_stride) {
  for (int64_t left = product.columns; true; left -= panel_width<T>) {
    product.columns = std::min(left, panel_width<T>);
    multiply_panel(product);
    if (left <= panel_width<T>) return;
    product.out += panel_width<T>;
    product.b += panel_stride;
    if (product.bias) product.bias += panel_width<T>;
  }
}

/// Lays [depth, columns] out as [panels, depth, Width], with zeros up to a whole vector.
template <int64_t Width, class T>
HWY_NOINLINE void pack_columns(T* to, Matrix<T> from, int64_t depth, int64_t columns) {
  const int64_t whole = from.column_stride == 1 ? columns - columns % Width : 0;
  // A few rows at a time go across all the panels, so that they are read in order.
  for (int64_t first = 0; first < depth; first += 8) {
    for (int64_t column = 0; column < whole; column += Width) {
      for (int64_t k = first; k < std::min(first + 8, depth); ++k) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < Width; i += lanes<T>)
          store(load(from.at(k) + column + i), to + column * depth + k * Width + i);
        __builtin_prefetch(from.at(std::min(k + 8, depth - 1)) + column);
      }
    }
  }
  for (int64_t column = whole; column < columns; column += Width) {
    const Matrix<T> panel{to + column * depth, Width};
    const int64_t count = std::min(Width, columns - column);
    for (int64_t k = 0; count % lanes<T> != 0 && k < depth; ++k)
      store(hn::Zero(Tag<T>()), panel.at(k, count - count % lanes<T>));
    copy_matrix(panel, from.from(0, column), depth, count);
  }
}

/// Memory to pack into, which is only taken when it is needed.
template <class T>
class Scratch {
 public:
  T* take(int64_t elements) {
    const size_t bytes = elements * sizeof(T);
    if (bytes <= sizeof(near_)) return near_;
    if (!storage_ || storage_->bytes() < bytes) storage_ = Storage::make(bytes);
    return reinterpret_cast<T*>(storage_->data());
  }

 private:
  Ref<Storage> storage_;
  alignas(block_alignment) T near_[4096 / sizeof(T)];
};

/// Whether the rows of a matrix are so close that the first-level cache holds them all.
template <class T>
bool is_near(int64_t rows, int64_t stride) {
  return rows * std::abs(stride) * static_cast<int64_t>(sizeof(T)) <= 16 << 10;
}

template <class T>
struct Panels {
  const T* data;
  int64_t row_stride, panel_stride;
};

/// The right side of a product with `rows` rows. It stays where it is, if that is as quick to read.
template <class T>
Panels<T> as_panels(Matrix<T> b, int64_t depth, int64_t columns, int64_t rows,
                    Scratch<T>& scratch) {
  constexpr int64_t width = panel_width<T>;
  const bool readable = b.column_stride == 1 && columns % lanes<T> == 0;
  const bool is_panel = columns <= width && b.row_stride == columns;
  if (readable && (is_panel || rows <= 12 || is_near<T>(depth, b.row_stride)))
    return {b.data, b.row_stride, width};
  T* packed = scratch.take(divide_up(columns, width) * width * depth);
  pack_columns<width>(packed, b, depth, columns);
  return {packed, width, depth * width};
}

}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
