#include <spool/core/kernels/cpu/product/thin_products.h>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/cpu/product/thin_products.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/cpu/loop/simd-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int dot_lines = 8;

// The dot products of several lines with one vector, which is loaded once for them all.
template <class T>
HWY_INLINE void add_dots(T* totals, const T* const* lines, const T* vector, int64_t begin,
                         int64_t end) {
  Vector<T> sums[dot_lines];
#pragma GCC unroll 8
  for (Vector<T>& sum : sums) sum = hn::Zero(Tag<T>());
  int64_t k = begin;
  for (; k + lanes<T> <= end; k += lanes<T>) {
#pragma GCC unroll 8
    for (int i = 0; i < dot_lines; ++i)
      sums[i] = hn::MulAdd(load(lines[i] + k), load(vector + k), sums[i]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < dot_lines; ++i) {
    if (k < end)
      sums[i] =
          hn::MulAdd(load_first(lines[i] + k, end - k), load_first(vector + k, end - k), sums[i]);
    totals[i] += hn::GetLane(hn::SumOfLanes(Tag<T>(), sums[i]));
  }
}

template <class T>
void dots(const Product<T>& p) {
  const bool one_row = p.columns > 1;
  const Matrix<T> matrix = one_row ? p.b.transposed() : p.a;
  const T* vector = one_row ? p.a.data : p.b.data;
  const int64_t count = p.rows * p.columns;
  for (int64_t first = 0; first < count; first += dot_lines) {
    const T* lines[dot_lines];
    T totals[dot_lines] = {};
    // Spare lines read the last one again.
    for (int i = 0; i < dot_lines; ++i) lines[i] = matrix.at(std::min(first + i, count - 1));
    for (int64_t k = 0; k < p.depth; k += block_depth * lanes<T>)
      add_dots(totals, lines, vector, k, std::min(p.depth, k + block_depth * lanes<T>));
    for (int64_t i = first; i < std::min(first + dot_lines, count); ++i) {
      T& out = one_row ? *p.out.at(0, i) : *p.out.at(i);
      const T total = totals[i - first] + (p.bias ? p.bias[one_row ? i : 0] : 0);
      out = p.adds ? out + total : total;
    }
  }
}

// A strip of b's columns is copied into vectors, so it may have any strides.
template <class T>
void tiny(Product<T> p, ProductRun run) {
  for (int64_t column = 0; column < p.columns; column += lanes<T>) {
    const int64_t width = std::min(lanes<T>, p.columns - column);
    const Vector<T> bias = p.bias ? load_first(p.bias + column, width) : hn::Zero(Tag<T>());
    T strip[tiny_side][lanes<T>] = {};
    for (int64_t index = 0; index < run.count; ++index) {
      const T* b = p.b.at(0, column) + index * run.b;
      int64_t b_stride = p.b.row_stride;
      if (p.b.column_stride != 1) {
        for (int64_t k = 0; k < p.depth; ++k) {
          for (int64_t j = 0; j < width; ++j) strip[k][j] = b[k * b_stride + j * p.b.column_stride];
        }
        b = strip[0];
        b_stride = lanes<T>;
      }
      for (int64_t row = 0; row < p.rows; ++row) {
        const T* a = p.a.at(row) + index * run.a;
        T* out = p.out.at(row, column) + index * run.out;
        Vector<T> sum = bias;
        for (int64_t k = 0; k < p.depth; ++k)
          sum = hn::MulAdd(hn::Set(Tag<T>(), a[k * p.a.column_stride]),
                           load_first(b + k * b_stride, width), sum);
        store_first(p.adds ? sum + load_first(out, width) : sum, out, width);
      }
    }
  }
}

void float_dots(const Product<float>& product) { dots(product); }
void double_dots(const Product<double>& product) { dots(product); }
void tiny_floats(const Product<float>& first, ProductRun run) { tiny(first, run); }
void tiny_doubles(const Product<double>& first, ProductRun run) { tiny(first, run); }

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels::cpu {

HWY_EXPORT(float_dots);
HWY_EXPORT(double_dots);
HWY_EXPORT(tiny_floats);
HWY_EXPORT(tiny_doubles);

void multiply_dots(const Product<float>& product) { HWY_DYNAMIC_DISPATCH(float_dots)(product); }
void multiply_dots(const Product<double>& product) { HWY_DYNAMIC_DISPATCH(double_dots)(product); }

void multiply_tiny(const Product<float>& first, ProductRun run) {
  HWY_DYNAMIC_DISPATCH(tiny_floats)(first, run);
}

void multiply_tiny(const Product<double>& first, ProductRun run) {
  HWY_DYNAMIC_DISPATCH(tiny_doubles)(first, run);
}

}  // namespace spool::detail::kernels::cpu
#endif
