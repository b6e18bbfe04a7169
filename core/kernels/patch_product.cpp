#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/patch_product.h>
#include <spool/core/kernels/reduce.h>
#include <spool/core/parallel.h>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/patch_product.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/simd-inl.h>
// clang-format on

#ifndef SPOOL_PATCH_PRODUCT_TASK
#define SPOOL_PATCH_PRODUCT_TASK
namespace spool::detail::kernels {
namespace {

// A block's patches stay in the second-level cache, and a panel of its factors in the first.
constexpr int64_t block_rows = 192;
constexpr int64_t block_columns = 64;
constexpr int64_t block_depth = 256;

struct Run {
  int64_t first, count;
};

// One block of one group's result, summed over one run of k.
struct Task {
  const Array& out;      // [part, group, row, row, row, n]
  const Array& patches;  // [group, row, row, row, k, k, k]
  const Array& factors;  // [group, k, n]
  const Array* bias;
  bool depthwise;
  int64_t part, group;
  Run rows, columns, depth;
};

// Where a run of positions lies, on the three axes of x from `axis` on.
void list_offsets(const Array& x, int axis, Run run, int64_t* offsets) {
  const int64_t height = x.size(axis + 1);
  const int64_t width = x.size(axis + 2);
  const int64_t step = x.stride(axis + 2);
  int64_t plane = run.first / width / height;
  int64_t line = run.first / width % height;
  int64_t column = run.first % width;
  for (const int64_t* end = offsets + run.count; offsets != end; column = 0) {
    const int64_t start = plane * x.stride(axis) + line * x.stride(axis + 1);
    const int64_t stop = std::min(width, column + (end - offsets));
    for (; column < stop; ++column) *offsets++ = start + column * step;
    if (++line == height) line = 0, ++plane;
  }
}

}  // namespace
}  // namespace spool::detail::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Vector<T> load_up_to(const T* from, int64_t count) {
  return HWY_LIKELY(count >= lanes<T>) ? load(from) : load_first(from, count);
}

template <class T>
HWY_INLINE void store_up_to(Vector<T> values, T* to, int64_t count) {
  if (HWY_LIKELY(count >= lanes<T>)) return store(values, to);
  store_first(values, to, count);
}

struct Offsets {
  std::array<int64_t, block_rows> out_rows, patch_rows;
  std::array<int64_t, block_depth> patch_depth;
};

// The columns of a block that fit one tile of registers.
template <class T>
struct Panel {
  T* out;
  const T* patches;
  const T* factors;
  const T* bias;
  int64_t factor_stride, rows, columns, depth;
  bool adds;
};

// Keeps Height rows of Width vectors in registers while it runs down k.
template <class T, int Height, int Width, bool Depthwise>
HWY_NOINLINE void multiply_panel(const Panel<T>& panel, const Offsets& offsets) {
  static_assert(block_rows % Height == 0);
  const auto [out, patches, factors, bias, factor_stride, rows, columns, depth, adds] = panel;
  constexpr int64_t step = lanes<T>;

  HWY_ALIGN T packed[block_depth][Width][step];
  Vector<T> start[Width];
#pragma GCC unroll 2
  for (int j = 0; j < Width; ++j) {
    start[j] = bias ? load_up_to(bias + j * step, columns - j * step) : hn::Zero(Tag<T>());
  }
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 2
    for (int j = 0; j < Width; ++j) {
      store(load_up_to(factors + k * factor_stride + j * step, columns - j * step), packed[k][j]);
    }
  }

  for (int64_t row = 0; row < rows; row += Height) {
    const T* lines[Height];
    Vector<T> sums[Height][Width];
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      lines[i] = patches + offsets.patch_rows[row + i];
#pragma GCC unroll 2
      for (int j = 0; j < Width; ++j) sums[i][j] = start[j];
    }

    for (int64_t k = 0; k < depth; ++k) {
      const int64_t offset = offsets.patch_depth[k];
#pragma GCC unroll 8
      for (int i = 0; i < Height; ++i) {
        const Vector<T> value = Depthwise ? load_up_to(lines[i] + offset, columns)
                                          : hn::Set(Tag<T>(), lines[i][offset]);
#pragma GCC unroll 2
        for (int j = 0; j < Width; ++j)
          sums[i][j] = hn::MulAdd(value, load(packed[k][j]), sums[i][j]);
      }
    }

#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      if (row + i >= rows) continue;
#pragma GCC unroll 2
      for (int j = 0; j < Width; ++j) {
        T* to = out + offsets.out_rows[row + i] + j * step;
        const int64_t count = j + 1 < Width ? step : columns - j * step;
        store_up_to(adds ? sums[i][j] + load_up_to(to, count) : sums[i][j], to, count);
      }
    }
  }
}

template <class T>
void multiply_block(const Task& task) {
  const auto& [out, patches, factors, bias, depthwise, part, group, rows, columns, depth] = task;
  Offsets offsets;
  list_offsets(out, 2, rows, offsets.out_rows.data());
  list_offsets(patches, 1, rows, offsets.patch_rows.data());
  // The last tile's spare rows read the first row again, and are not stored.
  std::fill(offsets.patch_rows.begin() + rows.count, offsets.patch_rows.end(),
            offsets.patch_rows[0]);

  for (int64_t done = 0; done < depth.count; done += block_depth) {
    const Run run{depth.first + done, std::min(block_depth, depth.count - done)};
    list_offsets(patches, 4, run, offsets.patch_depth.data());
    for (int64_t n = columns.first, end = n + columns.count; n < end;) {
      const Panel<T> panel{
          .out = out.data<T>() + part * out.stride(0) + group * out.stride(1) + n,
          .patches = patches.data<T>() + group * patches.stride(0) + (depthwise ? n : 0),
          .factors =
              factors.data<T>() + group * factors.stride(0) + run.first * factors.stride(1) + n,
          .bias = bias && run.first == 0 ? bias->data<T>() + group * bias->stride(0) + n : nullptr,
          .factor_stride = factors.stride(1),
          .rows = rows.count,
          .columns = std::min(end - n, (depthwise ? 1 : 2) * lanes<T>),
          .depth = run.count,
          .adds = done > 0};
      if (depthwise) {
        multiply_panel<T, 8, 1, true>(panel, offsets);
      } else if (panel.columns <= lanes<T>) {
        multiply_panel<T, 8, 1, false>(panel, offsets);
      } else {
        multiply_panel<T, 6, 2, false>(panel, offsets);
      }
      n += panel.columns;
    }
  }
}

void run_task(const Task& task) {
  dispatch_floating(task.out.dtype(), [&]<class T>() { multiply_block<T>(task); });
}

}  // namespace
}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels {

HWY_EXPORT(run_task);

void multiply_patches(const Array& out, const Array& patches, const Array& factors,
                      const Array* bias, bool depthwise) {
  if (out.numel() == 0) return;
  const int64_t groups = out.size(0);
  const int64_t rows = out.shape().between(1, 4).numel();
  const int64_t columns = out.size(4);
  const int64_t depth = factors.shape().between(1, 4).numel();
  if (depth == 0) {
    return bias ? copy(out, reshape(*bias, {groups, 1, 1, 1, columns})) : fill(out, 0);
  }
  Array matrices = reshape(factors, {groups, depth, columns});
  if (columns > 1 && matrices.stride(2) != 1) matrices = pack(matrices);

  // A small result with a long sum, as a weight's gradient is, has too few blocks to share out.
  const int64_t down = divide_up(rows, block_rows);
  const int64_t across = divide_up(columns, block_columns);
  const int64_t blocks = groups * down * across;
  const int64_t wanted_parts = std::max<int64_t>(32 / blocks, 1);
  const int64_t part_depth = std::max(divide_up(depth, wanted_parts), 3 * block_depth);
  const int64_t parts = divide_up(depth, part_depth);
  const Array sums =
      parts == 1 ? out.expand_dims(0) : Array(out.shape().with_axis(0, parts), out.dtype());

  const auto cut = [](int64_t index, int64_t size, int64_t total) {
    return Run{index * size, std::min(size, total - index * size)};
  };
  // About sixteen multiply-adds cost as much as one element of an elementwise op.
  const int64_t work = std::min(rows, block_rows) * std::min(columns, block_columns) *
                       divide_up(std::min(depth, part_depth), 16);
  parallel_for(parts * blocks, grain_for(work), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t part = index / blocks;
      const Task task{sums,
                      patches,
                      matrices,
                      bias,
                      depthwise,
                      part,
                      index / across % groups,
                      cut(index / across / groups % down, block_rows, rows),
                      cut(index % across, block_columns, columns),
                      cut(part, part_depth, depth)};
      HWY_DYNAMIC_DISPATCH(run_task)(task);
    }
  });
  if (parts > 1) copy(out, reduce(Reducer::sum, sums, sums.shape().with_size(0, 1)).select(0, 0));
}

}  // namespace spool::detail::kernels
#endif
