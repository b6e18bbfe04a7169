#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <cmath>
#include <cstring>

namespace spool::detail::kernels::cpu {
namespace {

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

void run(const RepeatRows& instruction, Operands inputs, Operands outputs) {
  const Array from = as_matrix(*inputs[0]);
  const Array to = as_matrix(*outputs[0]);
  const SlabKernel kernel = vectors().copy_kernel(size_of(from.dtype()));
  for_each_segment(instruction.offsets, from.size(1),
                   [&](int64_t segment, int64_t first, int64_t rows) {
                     const Plane source = rows_from(from, segment, 0);
                     if (from.size(1) == 1) {
                       kernel({1, rows, {rows_from(to, first, 0), Plane{source.data, 0, 0}}});
                     } else {
                       kernel({rows, from.size(1), {rows_from(to, first, 1), source}});
                     }
                   });
}

void run(const SegmentReduce& instruction, Operands inputs, Operands outputs) {
  constexpr int64_t longest_unblocked = 512;
  const Reducer reducer = instruction.reducer;
  const std::span<const int64_t> offsets = instruction.offsets;
  const Array& x = *inputs[0];
  const Array from = as_matrix(x);
  const Array to = as_matrix(*outputs[0]);
  fill(to, dispatch(x.dtype(), [&]<class T>() { return Scalar(identity<T>(reducer)); }));
  const int64_t width = from.size(1);
  const SlabKernel kernel =
      is_floating(x.dtype()) ? vectors().reduce_kernel(reducer, x.dtype()) : nullptr;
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
}

void run(const SegmentPeaks& instruction, Operands inputs, Operands outputs) {
  const Array& values = *inputs[0];
  const Array& result = *outputs[0];
  const std::span<const int64_t> offsets = instruction.offsets;
  const Array peaks = reduce_segments(Reducer::max, values, offsets);
  const int64_t width = values.shape().without_axis(0).numel();
  fill(result, 0);
  dispatch(values.dtype(), [&]<class T>() {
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
}

void run(const GroupPeaks& /*instruction*/, Operands inputs, Operands outputs) {
  const Array x = as_matrix(*inputs[0]);
  const int64_t width = x.size(1);
  const int64_t* ids = inputs[1]->data<int64_t>();
  fill(*outputs[0], -1);
  dispatch(x.dtype(), [&]<class T>() {
    const Array peaks = full(outputs[0]->shape(), identity<T>(Reducer::max), x.dtype(), Device());
    const T* const values = x.data<T>();
    T* const peak = peaks.data<T>();
    auto* const place = outputs[0]->data<int64_t>();
    // From the last row up, so that the first of equals stays.
    for (int64_t row = x.size(0); row-- > 0;) {
      for (int64_t i = 0, at = ids[row] * width; i < width; ++i, ++at) {  // without a branch
        const T value = values[row * width + i];
        const bool is_peak = (value >= peak[at]) | std::isnan(value);
        peak[at] = std::array{peak[at], value}[is_peak];
        place[at] += (row - place[at]) & -int64_t{is_peak};
      }
    }
  });
}

void run(const PickRows& instruction, Operands inputs, Operands outputs) {
  if (outputs[0]->numel() == 0) return;
  const std::span<const int64_t> picks = instruction.picks;
  const Array from = as_matrix(*inputs[0]);
  const Array filler = full({from.size(1)}, instruction.fill, from.dtype(), Device());
  const int64_t bytes = from.size(1) * size_of(from.dtype());
  std::byte* const to = outputs[0]->bytes();
  share_out(std::ssize(picks), from.size(1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::byte* row = picks[i] < 0 ? filler.bytes() : from.bytes() + picks[i] * bytes;
      std::memcpy(to + i * bytes, row, bytes);
    }
  });
}

}  // namespace spool::detail::kernels::cpu
