#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/index.h>
#include <spool/core/kernels/loop.h>
#include <spool/core/kernels/plain.h>

#include <algorithm>

namespace spool::detail::kernels {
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
void visit_indexed(const Tile& tile, int64_t stride, const auto& visit) {
  const auto [rows, columns, planes] = tile;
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

// How often the most common index occurs, not counting the copies of an expanded view.
int64_t most_repeats(Array indices, int64_t size, int axis) {
  for (int other = 0; other < indices.rank(); ++other) {
    if (other != axis && indices.stride(other) == 0) indices = indices.slice(other, 0, 1);
  }
  std::vector<int64_t> counts(size);
  const Array dense = contiguous(indices);
  int64_t most = 0;
  for (const int64_t index : dense.elements<int64_t>()) most = std::max(most, ++counts[index]);
  return most;
}

void scatter_in_order(const Array& target, int axis, const Array& indices, const Array& values) {
  const Array starts = origins(target, axis, indices.shape());
  const Loop loop(values, std::array{&starts, &indices});
  dispatch(target.dtype(), [&]<class T>() {
    loop.for_each_tile([&](const Tile& tile) {
      visit_indexed<T>(tile, target.stride(axis), [](const T& value, T& total) {
        if constexpr (std::floating_point<T>) {
          total += value;
        } else {
          total = wrapping_add(total, value);
        }
      });
    });
  });
}

}  // namespace

std::optional<int64_t> find_out_of_range(const Array& indices, int64_t size) {
  const Array dense = contiguous(indices);
  for (const int64_t index : dense.elements<int64_t>()) {
    if (index < 0 || index >= size) return index;
  }
  return std::nullopt;
}

Array gather(const Array& x, int axis, const Array& indices) {
  Array out(indices.shape(), x.dtype());
  const Array starts = origins(x, axis, indices.shape());
  dispatch(x.dtype(), [&]<class T>() {
    for_each_element(out, std::array{&starts, &indices}, [&](const Tile& tile) {
      visit_indexed<T>(tile, x.stride(axis), [](T& to, const T& from) { to = from; });
    });
  });
  return out;
}

void scatter_add(const Array& target, int axis, const Array& indices, const Array& values) {
  // Scattered terms cannot be summed in blocks, so where many may meet they meet in float64.
  constexpr int64_t longest_float32_sum = 2048;
  if (indices.numel() == 0) return;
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

void scatter(const Array& target, int axis, const Array& indices, const Array& values) {
  if (indices.numel() == 0) return;
  const Array starts = origins(target, axis, indices.shape());
  const Loop loop(values, std::array{&starts, &indices});
  dispatch(target.dtype(), [&]<class T>() {
    loop.for_each_tile([&](const Tile& tile) {
      visit_indexed<T>(tile, target.stride(axis), [](const T& value, T& place) { place = value; });
    });
  });
}

}  // namespace spool::detail::kernels
