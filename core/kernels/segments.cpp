#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/reduce.h>
#include <spool/core/kernels/segments.h>
#include <spool/core/parallel.h>

#include <cmath>
#include <cstring>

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
  share_out(count, offsets.back() * width / count, [&](int64_t begin, int64_t end) {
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
    const Plane source = rows_from(from, segment, 0);
    if (from.size(1) == 1) {
      kernel({1, rows, {rows_from(to, first, 0), Plane{source.data, 0, 0}}});
    } else {
      kernel({rows, from.size(1), {rows_from(to, first, 1), source}});
    }
  });
  return result;
}

Array reduce_segments(Reducer reducer, const Array& x, std::span<const int64_t> offsets) {
  constexpr int64_t longest_unblocked = 512;
  const Scalar neutral =
      dispatch(x.dtype(), [&]<class T>() { return Scalar(identity<T>(reducer)); });
  Array result = kernels::full(x.shape().with_size(0, std::ssize(offsets) - 1), neutral, x.dtype());
  const Array from = as_matrix(x);
  const Array to = as_matrix(result);
  const int64_t width = from.size(1);
  const TileKernel kernel = is_floating(x.dtype()) ? vector_kernel(reducer, x.dtype()) : nullptr;
  for_each_segment(offsets, width, [&](int64_t segment, int64_t first, int64_t rows) {
    const Plane total = rows_from(to, segment, 0);
    if (!kernel || rows > longest_unblocked) {
      copy(to.select(0, segment), reduce(reducer, from.slice(0, first, rows), {width}));
    } else if (width == 1) {
      kernel({1, rows, {Plane{total.data, 0, 0}, rows_from(from, first, 0)}});
    } else {
      kernel({rows, width, {total, rows_from(from, first, 1)}});
    }
  });
  return result;
}

Array find_segment_peaks(const Array& x, std::span<const int64_t> offsets) {
  const Array values = contiguous(x);
  const Array peaks = reduce_segments(Reducer::max, values, offsets);
  const int64_t width = x.shape().without_axis(0).numel();
  Array result = kernels::full(peaks.shape(), 0, DType::i64);
  dispatch(x.dtype(), [&]<class T>() {
    for_each_segment(offsets, width, [&](int64_t segment, int64_t first, int64_t rows) {
      const T* peak = peaks.data<T>() + segment * width;
      int64_t* place = result.data<int64_t>() + segment * width;
      const int64_t columns = width;  // a copy, which no store can change
      // From the last row up, so that the first of equals stays.
      for (int64_t row = first + rows; row-- > first;) {
        const T* value = values.data<T>() + row * width;
        for (int64_t i = 0; i < columns; ++i) {  // without a branch, so that it vectorizes
          const bool is_peak = (value[i] == peak[i]) | std::isnan(value[i]);
          place[i] += (row - place[i]) & -int64_t{is_peak};
        }
      }
    });
  });
  return result;
}

Array pick_rows(const Array& x, std::span<const int64_t> picks, Scalar fill) {
  Array result(x.shape().with_size(0, std::ssize(picks)), x.dtype());
  if (result.numel() == 0) return result;
  const Array from = as_matrix(x);
  const Array filler = kernels::full({from.size(1)}, fill, x.dtype());
  const int64_t bytes = from.size(1) * size_of(x.dtype());
  share_out(std::ssize(picks), from.size(1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::byte* row = picks[i] < 0 ? filler.bytes() : from.bytes() + picks[i] * bytes;
      std::memcpy(result.bytes() + i * bytes, row, bytes);
    }
  });
  return result;
}

}  // namespace spool::detail::kernels
