#include <spool/core/kernels/cpu/loop/loop.h>
#include <spool/core/kernels/cpu/loop/plain.h>
#include <spool/core/kernels/cpu/run.h>

#include <bit>

namespace spool::detail::kernels::cpu {
namespace {

// `x` in the indices' shape, standing still along `axis`: an index then gives the step from there.
Array origins(const Array& x, int axis, const Shape& shape) {
  Strides strides = x.strides();
  strides[axis] = 0;
  return x.view(shape, strides);
}

// Calls `visit(plain, indexed)` on each pair of elements of plane 0 and plane 1, where the second
// lies further along by plane 2's index times `stride`.
template <class T>
void visit_indexed(const Slab& slab, int64_t stride, const auto& visit) {
  const auto [rows, columns, planes] = slab;
  const auto [plain, indexed, indices] = std::array{planes[0], planes[1], planes[2]};
  const bool whole_rows =
      indices.column_stride == 0 && plain.column_stride == 1 && indexed.column_stride == 1;
  for (int64_t row = 0; row < rows; ++row) {
    if (whole_rows) {  // apart, so that the compiler can vectorize it
      T* first = plain.row<T>(row);
      T* second = indexed.row<T>(row) + *indices.row<int64_t>(row) * stride;
      for (int64_t i = 0; i < columns; ++i) visit(first[i], second[i]);
    } else {
      for (int64_t i = 0; i < columns; ++i) {
        visit(plain.at<T>(row, i), (&indexed.at<T>(row, i))[indices.at<int64_t>(row, i) * stride]);
      }
    }
  }
}

// A bound on how often one index occurs, not counting the copies of an expanded view.
int64_t most_repeats(const Array& indices, int64_t size, int axis) {
  const Array dense = contiguous(without_repeats(indices, axis));
  SmallVector<int64_t, 8> counts(std::bit_ceil<uint64_t>(std::min(size, dense.numel())));
  const size_t mask = counts.size() - 1;
  for (const int64_t index : dense.elements<int64_t>()) ++counts[index & mask];
  return std::ranges::max(counts);
}

void scatter_in_order(const Array& target, int axis, const Array& indices, const Array& values) {
  const Array starts = origins(target, axis, indices.shape());
  const Loop loop(values, std::array{&starts, &indices});
  dispatch(target.dtype(), [&]<class T>() {
    loop.for_each_slab([&](const Slab& slab) {
      visit_indexed<T>(slab, target.stride(axis), [](const T& value, T& total) {
        if constexpr (std::floating_point<T>) {
          total += value;
        } else {
          total = wrapping_add(total, value);
        }
      });
    });
  });
}

void add_scattered(const Array& target, int axis, const Array& indices, const Array& values) {
  // Scattered terms cannot be summed in blocks, so where many may meet they meet in float64.
  constexpr int64_t longest_float32_sum = 2048;
  if (target.dtype() != DType::f32 || indices.size(axis) <= longest_float32_sum ||
      most_repeats(indices, target.size(axis), axis) <= longest_float32_sum) {
    return scatter_in_order(target, axis, indices, values);
  }
  const Array totals = cast(target, DType::f64);
  for (int64_t first = 0; first < indices.size(axis); first += longest_float32_sum) {
    const int64_t count = std::min(longest_float32_sum, indices.size(axis) - first);
    scatter_in_order(totals, axis, indices.slice(axis, first, count),
                     cast(values.slice(axis, first, count), DType::f64));
  }
  copy(target, totals);
}

}  // namespace

void run(const Check& instruction, Operands inputs, Operands /*outputs*/) {
  const Array dense = contiguous(*inputs[0]);
  // An index out of range leaves the top bit here, in a loop that vectorizes.
  const uint64_t last = instruction.size - 1;
  uint64_t signs = 0;
  for (const uint64_t index : dense.elements<uint64_t>()) signs |= index | (last - index);
  if (signs >> 63 == 0) return;
  for (const int64_t index : dense.elements<int64_t>()) {
    if ((index < 0 || index >= instruction.size) && index != instruction.ignored)
      instruction.failure.raise(instruction.failure, index);
  }
}

void run(const Gather& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array starts = origins(x, instruction.axis, inputs[1]->shape());
  const int64_t stride = x.stride(instruction.axis);
  dispatch_stored(x.dtype(), [&]<class T>() {
    for_each_element(*outputs[0], {&starts, inputs[1]}, [&](const Slab& slab) {
      visit_indexed<T>(slab, stride, [](T& to, const T& from) { to = from; });
    });
  });
}

void run(const Scatter& instruction, Operands inputs, Operands outputs) {
  const Array& target = *outputs[0];
  const int axis = instruction.axis;
  if (instruction.adds) return add_scattered(target, axis, *inputs[0], *inputs[1]);
  const Array starts = origins(target, axis, inputs[0]->shape());
  const Loop loop(*inputs[1], {&starts, inputs[0]});
  dispatch(target.dtype(), [&]<class T>() {
    loop.for_each_slab([&](const Slab& slab) {
      visit_indexed<T>(slab, target.stride(axis), [](const T& value, T& place) { place = value; });
    });
  });
}

}  // namespace spool::detail::kernels::cpu
