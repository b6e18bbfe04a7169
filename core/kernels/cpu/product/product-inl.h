// A product is cut up so that a block of `b`, packed into panels, stays in the second-level cache,
// while a strip of `a` meets all of those panels from the first.
#pragma once

#include <spool/core/kernels/cpu/product/finisher.h>
#include <spool/core/kernels/cpu/product/product.h>
#include <spool/core/kernels/cpu/product/register_block-inl.h>
#include <spool/core/parallel.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t block_bytes = int64_t{128} << 10;
constexpr int64_t strip_rows = 24;

// The length of each piece, when `size` is cut evenly into multiples of `unit` of about `most`.
int64_t even_share(int64_t size, int64_t most, int64_t unit) {
  return size <= most ? size : divide_up(divide_up(size, divide_up(size, most)), unit) * unit;
}

template <class T>
void multiply_strip(const Product<T>& strip, const Panels<T>& b) {
  multiply_panels(PanelProduct<T>{.rows = strip.rows,
                                  .columns = strip.columns,
                                  .depth = strip.depth,
                                  .out = strip.out.data,
                                  .out_rows = {strip.out.row_stride},
                                  .a = strip.a.data,
                                  .a_rows = {strip.a.row_stride},
                                  .a_columns = {strip.a.column_stride},
                                  .b = b.data,
                                  .b_stride = b.row_stride,
                                  .bias = strip.bias,
                                  .adds = strip.adds},
                  b.panel_stride);
  if (strip.finisher) strip.finisher->finish(strip.out.data, strip.rows, strip.columns);
}

template <class T>
void multiply_block(const Product<T>& block, Scratch<T>& for_a, Scratch<T>& for_b) {
  const int64_t depth = block.depth;
  const Panels<T> b = block.panel_stride != 0
                          ? Panels<T>{block.b.data, block.b.row_stride, block.panel_stride}
                          : as_panels(block.b, depth, block.columns, block.rows, for_b);

  if (block.a.column_stride == 1 || block.columns <= panel_width<T> ||
      is_near<T>(depth, block.a.column_stride)) {
    if (block.rows < 2 * strip_rows) return multiply_strip(block, b);
    for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
      rows = block.rows - row < 2 * strip_rows ? block.rows - row : strip_rows;
      multiply_strip(block.part(row, rows, 0, block.columns), b);
    }
    return;
  }
  // The columns of a transposed `a` are far apart. Strips that meet several panels are packed
  // first.
  constexpr int64_t height = 16;
  constexpr int64_t group = 4 * height;
  T* strips = for_a.take(group * depth);
  for (int64_t row = 0; row < block.rows; row += height) {
    if (row % group == 0)
      pack_columns<height>(strips, block.a.from(row).transposed(), depth,
                           std::min(group, block.rows - row));
    Product<T> strip = block.part(row, height, 0, block.columns);
    strip.a = {strips + row % group * depth, 1, height};
    multiply_strip(strip, b);
  }
}

// The transpose of the product, with the same bits. For a few rows times a transposed weight, that
// packs the rows and leaves the weight where it is.
template <class T>
void multiply_turned(const Product<T>& p, int64_t depth) {
  constexpr int64_t width = panel_width<T>;
  const int64_t padded = divide_up(p.rows, lanes<T>) * lanes<T>;
  Scratch<T> for_a;
  Scratch<T> for_sums;
  T* panels = for_a.take(divide_up(p.rows, width) * width * p.depth);
  T* sums = for_sums.take(strip_rows * padded);
  pack_columns<width>(panels, p.a.transposed(), p.depth, p.rows);
  for (int64_t column = 0; column < p.columns; column += strip_rows) {
    const int64_t count = std::min(strip_rows, p.columns - column);
    for (int64_t k = 0; k < p.depth; k += depth) {
      multiply_panels(PanelProduct<T>{.rows = count,
                                      .columns = padded,
                                      .depth = std::min(depth, p.depth - k),
                                      .out = sums,
                                      .out_rows = {padded},
                                      .a = p.b.at(k, column),
                                      .a_rows = {p.b.column_stride},
                                      .a_columns = {1},
                                      .b = panels + k * width,
                                      .b_stride = width,
                                      .adds = k > 0,
                                      .bias_of_rows = p.bias && k == 0 ? p.bias + column : nullptr},
                      p.depth * width);
    }
    copy_matrix(p.out.from(0, column), Matrix<T>{sums, 1, padded}, p.rows, count);
  }
  if (p.finisher) p.finisher->finish(p.out.data, p.rows, p.columns);
}

template <class T>
void multiply_blocks(const Product<T>& product) {
  const int64_t depth = even_share(product.depth, block_depth, 4);
  if (product.b.row_stride == 1 && product.panel_stride == 0 && !product.adds &&
      2 * product.rows <= std::min(product.depth, product.columns) &&
      product.columns >= 2 * strip_rows &&
      product.rows * product.depth * static_cast<int64_t>(sizeof(T)) <= 2 * block_bytes)
    return multiply_turned(product, depth);
  const int64_t column_bytes = depth * static_cast<int64_t>(sizeof(T));
  const int64_t columns =
      product.columns * column_bytes <= block_bytes
          ? product.columns
          : even_share(product.columns, block_bytes / column_bytes, panel_width<T>);
  Scratch<T> for_a;
  Scratch<T> for_b;
  if (depth == product.depth && columns == product.columns)
    return multiply_block(product, for_a, for_b);
  for (int64_t column = 0; column < product.columns; column += columns) {
    for (int64_t k = 0; k < product.depth; k += depth) {
      Product<T> block = product.part(0, product.rows, column, columns);
      block.depth = std::min(depth, product.depth - k);
      block.a = block.a.from(0, k);
      block.b = block.b.from(k);
      if (k > 0) block.bias = nullptr, block.adds = true;
      if (k + depth < product.depth) block.finisher = nullptr;
      multiply_block(block, for_a, for_b);
    }
  }
}

template <class T>
HWY_FLATTEN void multiply_small(const Slab& slab) {
  const Product<T> product = product_of_call<T>(slab);
  Scratch<T> scratch;
  multiply_strip(product,
                 as_panels(product.b, product.depth, product.columns, product.rows, scratch));
}

int64_t count_panel_columns(DType dtype) {
  if (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) return 0;
  return dispatch_floating(dtype, []<class T>() { return panel_width<T>; });
}

Array make_panels(const Array& matrix) {
  return dispatch_floating(matrix.dtype(), [&]<class T>() {
    constexpr int64_t width = panel_width<T>;
    const int64_t depth = matrix.size(0);
    Array panels({divide_up(matrix.size(1), width), depth, width}, matrix.dtype());
    parallel_for(matrix.size(1), width * grain_for(depth * width), [&](int64_t begin, int64_t end) {
      pack_columns<width>(panels.data<T>() + begin * depth, Matrix<T>::of(matrix).from(0, begin),
                          depth, end - begin);
    });
    return panels;
  });
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
