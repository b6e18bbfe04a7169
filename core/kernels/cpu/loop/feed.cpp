#include <spool/core/kernels/cpu/loop/feed.h>
#include <spool/core/kernels/cpu/vectors.h>

#include <algorithm>
#include <cstring>

namespace spool::detail::kernels::cpu {
namespace {

constexpr int64_t buffer_elements = 1024;

// Whether the rows follow each other so evenly that the plane is also one long row.
bool is_flat(const Loop& loop, size_t operand) {
  return loop.rows().strides[operand] == loop.columns().strides[operand] * loop.columns().size;
}

// A dense copy of part of an input. A short period, such as the [3] in [N, 3] * [3], is the same
// for every part, and is laid out once.
class Buffer {
 public:
  Plane pack(const Plane& source, int64_t rows, int64_t columns, int64_t width, Binder* binder) {
    const Plane dense{binder ? binder->take(rows * columns * width) : bytes_.data(), columns, 1};
    if (binder) {
      binder->add(vectors().copy_kernel(width), {rows, columns, {dense, source}}, 2);
    } else if (source.data != source_ || columns != columns_ || rows > rows_) {
      // Rows that are all the same are doubled from the first.
      const int64_t distinct = source.row_stride == 0 ? 1 : rows;
      vectors().copy_kernel(width)({distinct, columns, {dense, source}});
      const int64_t size = rows * columns * width;
      for (int64_t done = distinct * columns * width; done < size; done *= 2)
        std::memcpy(dense.data + done, dense.data, std::min(done, size - done));
      source_ = source.data;
      rows_ = rows;
      columns_ = columns;
    }
    return dense;
  }

 private:
  alignas(block_alignment) std::array<std::byte, buffer_elements * sizeof(double)> bytes_;
  const std::byte* source_ = nullptr;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

using Flags = std::array<bool, max_operands>;

void feed_packed(const Loop& loop, const Flags& packed, FunctionRef<void(const Slab&)> kernel,
                 Binder* binder) {
  // With many rows a squarer piece uses every cache line of a transposed input.
  const int64_t most_columns = buffer_elements / std::min<int64_t>(loop.rows().size, 16);
  const int64_t column_step = std::min(loop.columns().size, most_columns);
  const int64_t row_step = aligned_count(buffer_elements / column_step);
  std::array<Buffer, max_operands - 1> buffers;

  loop.for_each_slab([&](const Slab& slab) {
    for (int64_t row = 0; row < slab.rows; row += row_step) {
      for (int64_t column = 0; column < slab.columns; column += column_step) {
        Slab piece = slab;
        piece.rows = std::min(row_step, slab.rows - row);
        piece.columns = std::min(column_step, slab.columns - column);
        for (size_t i = 0; i < loop.count; ++i) {
          Plane& plane = piece.planes[i];
          plane.data += (row * plane.row_stride + column * plane.column_stride) * loop.widths[i];
          if (packed[i])
            plane = buffers[i - 1].pack(plane, piece.rows, piece.columns, loop.widths[i], binder);
        }
        kernel(piece);
      }
    }
  });
}

}  // namespace

void feed(const Loop& loop, SlabKernel kernel, Binder* binder) {
  const int64_t columns = loop.columns().size;
  const int64_t rows = loop.rows().size;
  // A vector that runs down the rows beats adding up a few lanes in each of them.
  if (loop.columns().is_reduced() && columns < 8 && rows > columns) {
    Loop turned = loop;
    std::swap(turned.axes.back(), turned.axes[turned.axes.size() - 2]);
    return feed(turned, kernel, binder);
  }

  // Narrow rows are laid end to end, so that each vector spans several. Unless they are shorter
  // than any vector, that pays only where one buffer serves for many rows.
  bool periodic = rows >= 128;
  for (size_t i = 1; i < loop.count; ++i)
    periodic &= is_flat(loop, i) || loop.rows().strides[i] == 0;
  const bool join =
      rows > 1 && is_narrow(columns) && !loop.columns().is_reduced() && (columns < 4 || periodic);
  const bool flatten = join && is_flat(loop, 0);
  const auto run = [&](const Slab& slab) {
    call_or_bind(binder, kernel, flatten ? Slab{1, slab.rows * slab.columns, slab.planes} : slab,
                 loop.count);
  };

  Flags packed{};
  for (size_t i = 1; i < loop.count; ++i) {
    const int64_t stride = loop.columns().strides[i];
    packed[i] = (stride != 0 && stride != 1) || (join && !is_flat(loop, i));
  }
  if (packed == Flags{})
    return flatten || binder ? loop.for_each_slab(run) : loop.for_each_slab(kernel);
  feed_packed(loop, packed, run, binder);
}

}  // namespace spool::detail::kernels::cpu
