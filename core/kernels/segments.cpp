#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/reduce.h>
#include <spool/core/kernels/segments.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels {
namespace {

Array as_matrix(const Array& x) {
  return reshape(contiguous(x), {x.size(0), x.shape().without_axis(0).numel()});
}

// The rows of a row-major matrix from `row` on, `step` rows apart.
Plane rows_from(const Array& matrix, int64_t row, int64_t step) {
  const int64_t width = matrix.size(1);
  return {matrix.bytes() + row * width * size_of(matrix.dtype()), step * width, 1};
}

// Calls `visit(segment, first row, rows)` for the segments that have rows, on the threads.
void for_each_segment(std::span<const int64_t> offsets, int64_t width,
                      FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const int64_t count = std::ssize(offsets) - 1;
  if (count == 0 || width == 0) return;
  parallel_for(count, grain_for(offsets.back() * width / count), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (offsets[i + 1] > offsets[i]) visit(i, offsets[i], offsets[i + 1] - offsets[i]);
    }
  });
}

}  // namespace

Array repeat_rows(const Array& x, std::span<const int64_t> offsets) {
  Array result(x.shape().with_size(0, offsets.back()), x.dtype());
  const Array from = as_matrix(x);
  const Array to = as_matrix(result);
  const TileKernel kernel = copy_kernel(size_of(x.dtype()));
  for_each_segment(offsets, from.size(1), [&](int64_t segment, int64_t first, int64_t rows) {
    kernel({rows, from.size(1), {rows_from(to, first, 1), rows_from(from, segment, 0)}});
  });
  return result;
}

Array sum_segments(const Array& x, std::span<const int64_t> offsets) {
  constexpr int64_t longest_unblocked = 512;
  Array result = full(x.shape().with_size(0, std::ssize(offsets) - 1), 0, x.dtype());
  const Array from = as_matrix(x);
  const Array to = as_matrix(result);
  const int64_t width = from.size(1);
  const TileKernel kernel = vector_kernel(Reducer::sum, x.dtype());
  for_each_segment(offsets, width, [&](int64_t segment, int64_t first, int64_t rows) {
    const Plane total = rows_from(to, segment, 0);
    if (rows > longest_unblocked) {
      copy(to.select(0, segment), reduce(Reducer::sum, from.slice(0, first, rows), {width}));
    } else if (width == 1) {
      kernel({1, rows, {Plane{total.data, 0, 0}, rows_from(from, first, 0)}});
    } else {
      kernel({rows, width, {total, rows_from(from, first, 1)}});
    }
  });
  return result;
}

}  // namespace spool::detail::kernels
