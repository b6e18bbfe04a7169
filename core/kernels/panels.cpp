#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/matmul.h>
#include <spool/core/kernels/panels.h>
#include <spool/core/parallel.h>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/panels.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/simd-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {
namespace {

// A tile's sums take up three quarters of the registers.
constexpr int64_t tile_rows = 6;
constexpr int64_t tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;

template <class T>
struct Rows {
  T* data;
  int64_t stride;

  Rows from(int64_t row, int64_t column) const { return {data + row * stride + column, stride}; }
  // Where vector i of a tile lies.
  T* vector(int64_t i) const {
    return data + i / tile_vectors * stride + i % tile_vectors * lanes<T>;
  }
};

template <class T, int64_t... I>
HWY_INLINE void multiply_vectors(Rows<T> out, Rows<T> start, Rows<T> a, const T* panel,
                                 int64_t depth, std::integer_sequence<int64_t, I...> /*vectors*/) {
  std::array sums = {load(start.vector(I))...};
  for (int64_t k = 0; k < depth; ++k, panel += tile_vectors * lanes<T>) {
    ((sums[I] = hn::MulAdd(hn::Set(Tag<T>(), a.data[I / tile_vectors * a.stride + k]),
                           load(panel + I % tile_vectors * lanes<T>), sums[I])),
     ...);
  }
  (store(sums[I], out.vector(I)), ...);
}

template <class T, int64_t Height = tile_rows>
void multiply_tile(int64_t rows, Rows<T> out, Rows<T> start, Rows<T> a, const T* panel,
                   int64_t depth) {
  if constexpr (Height > 1) {
    if (rows < Height) return multiply_tile<T, Height - 1>(rows, out, start, a, panel, depth);
  }
  multiply_vectors(out, start, a, panel, depth,
                   std::make_integer_sequence<int64_t, Height * tile_vectors>());
}

template <class T>
void multiply_panel(const Array& out, const Array& start, const Array& a, const Array& panels,
                    int64_t index) {
  constexpr int64_t width = tile_vectors * lanes<T>;
  const T* panel = panels.data<T>() + index * panels.stride(0);
  const int64_t columns = std::min(width, out.size(1) - index * width);
  for (int64_t row = 0, rows = 0; row < out.size(0); row += rows) {
    // Two tiles of four rows keep the multipliers busier than one of six and one of two.
    const int64_t left = out.size(0) - row;
    rows = left == 7 || left == 8 ? 4 : std::min(tile_rows, left);
    const auto to = Rows<T>{out.data<T>(), out.stride(0)}.from(row, index * width);
    const auto from = Rows<T>{start.data<T>(), start.stride(0)}.from(row, index * width);
    const auto factors = Rows<T>{a.data<T>(), a.stride(0)}.from(row, 0);
    if (columns == width) {
      multiply_tile(rows, to, from, factors, panel, a.size(1));
      continue;
    }
    std::array<T, tile_rows * width> buffer{};
    const Rows<T> whole{buffer.data(), width};
    for (int64_t i = 0; i < rows; ++i)
      std::copy_n(from.from(i, 0).data, columns, whole.from(i, 0).data);
    multiply_tile(rows, whole, whole, factors, panel, a.size(1));
    for (int64_t i = 0; i < rows; ++i)
      std::copy_n(whole.from(i, 0).data, columns, to.from(i, 0).data);
  }
}

void run_panel(const Array& out, const Array& start, const Array& a, const Array& panels,
               int64_t index) {
  if (out.dtype() == DType::f32) return multiply_panel<float>(out, start, a, panels, index);
  multiply_panel<double>(out, start, a, panels, index);
}

int64_t panel_width(DType dtype) {
  return tile_vectors * (dtype == DType::f32 ? lanes<float> : lanes<double>);
}

}  // namespace
}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels {

HWY_EXPORT(run_panel);
HWY_EXPORT(panel_width);

Panels::Panels(const Array& matrix, int64_t uses) : values_(matrix) {
  constexpr int64_t fewest_uses = 4;
  if (uses < fewest_uses) return;
  const int64_t width = HWY_DYNAMIC_DISPATCH(panel_width)(matrix.dtype());
  values_ = Array({divide_up(matrix.size(1), width), matrix.size(0), width}, matrix.dtype());
  parallel_for(values_.size(0), grain_for(values_.stride(0)), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Array panel = values_.select(0, i);
      const int64_t columns = std::min(width, matrix.size(1) - i * width);
      if (columns < width) fill(panel, 0);
      copy(panel.slice(1, 0, columns), matrix.slice(1, i * width, columns));
    }
  });
}

void Panels::multiply(const Array& out, const Array& start, const Array& a) const {
  if (!packed()) {
    if (start.bytes() != out.bytes()) copy(out, start);
    return add_matmul(out, a, values_);
  }
  const int64_t grain = grain_for(out.size(0) * values_.stride(0) / 16);
  parallel_for(values_.size(0), grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      HWY_DYNAMIC_DISPATCH(run_panel)(out, start, a, values_, i);
  });
}

}  // namespace spool::detail::kernels
#endif
