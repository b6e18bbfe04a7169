#pragma once

#include <spool/core/kernels/cpu/product/finisher.h>
#include <spool/core/kernels/cpu/product/register_block-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// A block's patches stay in the second-level cache.
constexpr int64_t block_rows = 192;
constexpr int64_t block_columns = 64;
constexpr int64_t least_part = 768;  // of a sum that is shared out

struct Run {
  int64_t first, count;
};

// One block of one group's result, summed over one run of k.
struct PatchTask {
  const Array& out;      // [part, group, row, row, row, n]
  const Array& patches;  // [group, row, row, row, k, k, k]
  const Array& factors;  // [group, k, n], or the panels of a single group
  const Array* bias;
  const Finisher* finisher;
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

template <class T>
void multiply_depthwise(PanelProduct<T, const int64_t*> product, Matrix<T> factors,
                        Scratch<T>& scratch) {
  const PanelProduct<T, const int64_t*> whole = product;
  for (int64_t n = 0; n < whole.columns; n += lanes<T>) {
    product.columns = std::min(lanes<T>, whole.columns - n);
    const Panels<T> b =
        as_panels(factors.from(0, n), product.depth, product.columns, product.rows, scratch);
    product.out = whole.out + n;
    product.a = whole.a + n;
    product.b = b.data;
    product.b_stride = b.row_stride;
    if (whole.bias) product.bias = whole.bias + n;
    multiply_vectors<1, true>(product);
  }
}

template <class T>
void multiply_patch_block(const PatchTask& task) {
  const auto& [out, patches, factors, bias, finisher, depthwise, part, group, rows, columns,
               depth] = task;
  std::array<int64_t, block_rows> out_rows;
  std::array<int64_t, block_rows> patch_rows;
  std::array<int64_t, block_depth> patch_columns;
  list_offsets(out, 2, rows, out_rows.data());
  list_offsets(patches, 1, rows, patch_rows.data());
  Scratch<T> scratch;

  for (int64_t done = 0; done < depth.count; done += block_depth) {
    const Run run{depth.first + done, std::min(block_depth, depth.count - done)};
    list_offsets(patches, 4, run, patch_columns.data());
    const int64_t n = columns.first;
    PanelProduct<T, const int64_t*> product{
        .rows = rows.count,
        .columns = columns.count,
        .depth = run.count,
        .out = out.data<T>() + part * out.stride(0) + group * out.stride(1) + n,
        .out_rows = out_rows.data(),
        .a = patches.data<T>() + group * patches.stride(0) + (depthwise ? n : 0),
        .a_rows = patch_rows.data(),
        .a_columns = patch_columns.data(),
        .b = nullptr,
        .b_stride = 0,
        .bias = bias && run.first == 0 ? bias->data<T>() + group * bias->stride(0) + n : nullptr,
        .adds = done > 0};
    const Matrix<T> right = Matrix<T>::of(factors, group).from(run.first, n);
    if (depthwise) {
      multiply_depthwise(product, right, scratch);
    } else {
      const Panels<T> b = as_panels(right, run.count, columns.count, rows.count, scratch);
      product.b = b.data;
      product.b_stride = b.row_stride;
      multiply_panels(PanelProduct(product), b.panel_stride);
    }
    if (finisher && done + run.count == depth.count)
      finisher->finish(product.out + out_rows[0], rows.count, columns.count);
  }
}

void run_task(const PatchTask& task) {
  dispatch_floating(task.out.dtype(), [&]<class T>() { multiply_patch_block<T>(task); });
}

void run_patch_product(const Array& out, const Array& patches, const Array& factors,
                       const Array* bias, bool depthwise, const Finisher* finisher) {
  if (out.numel() == 0) return;
  const int64_t groups = out.size(0);
  const int64_t rows = out.shape().between(1, 4).numel();
  const int64_t columns = out.size(4);
  const int64_t depth = factors.shape().between(1, 4).numel();
  if (depth == 0) {
    bias ? copy(out, reshape(*bias, {groups, 1, 1, 1, columns})) : fill(out, 0);
    if (finisher) finisher->finish_all();
    return;
  }
  Array matrices = reshape(factors, {groups, depth, columns});
  // Each block of rows packs its own panels, which a few do quicker from the transpose itself.
  const bool is_turned_once = !depthwise && matrices.stride(1) == 1 && rows <= 2 * block_rows;
  if (columns > 1 && matrices.stride(2) != 1 && !is_turned_once) matrices = pack(matrices);

  // A small result with a long sum, as a weight's gradient is, has too few blocks to share out.
  const int64_t down = divide_up(rows, block_rows);
  const int64_t across = divide_up(columns, block_columns);
  const int64_t blocks = groups * down * across;
  const int64_t wanted_parts = std::max<int64_t>(32 / blocks, 1);
  const int64_t part_depth = std::max(divide_up(depth, wanted_parts), least_part);
  const int64_t parts = divide_up(depth, part_depth);
  const Array sums =
      parts == 1 ? out.expand_dims(0) : Array(out.shape().with_axis(0, parts), out.dtype());

  const auto cut = [](int64_t index, int64_t size, int64_t total) {
    return Run{index * size, std::min(size, total - index * size)};
  };
  // About sixteen multiply-adds cost as much as one element of an elementwise op.
  const int64_t work = std::min(rows, block_rows) * std::min(columns, block_columns) *
                       divide_up(std::min(depth, part_depth), 16);
  share_out(parts * blocks, work, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t part = index / blocks;
      const PatchTask task{sums,
                           patches,
                           matrices,
                           bias,
                           parts == 1 ? finisher : nullptr,
                           depthwise,
                           part,
                           index / across % groups,
                           cut(index / across / groups % down, block_rows, rows),
                           cut(index % across, block_columns, columns),
                           cut(part, part_depth, depth)};
      run_task(task);
    }
  });
  if (parts == 1) return;
  copy(out, reduce(Reducer::sum, sums, sums.shape().with_size(0, 1)).select(0, 0));
  if (finisher) finisher->finish_all();
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
