#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

Array without_repeats(Array indices, int kept) {
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (axis != kept && indices.stride(axis) == 0 && indices.size(axis) > 1)
      indices = indices.slice(axis, 0, 1);
  }
  return indices;
}

void check(const Array& numbers, const Check& rule) {
  const Array distinct = without_repeats(numbers);
  launch(rule, {&distinct}, {});
}

Array gather(const Array& x, int axis, const Array& indices) {
  Array out(indices.shape(), x.dtype(), device_of({&x, &indices}));
  launch(Gather{axis}, {&x, &indices}, {&out});
  return out;
}

void scatter(const Array& target, int axis, const Array& indices, const Array& values) {
  if (indices.numel() > 0) launch(Scatter{axis, false}, {&indices, &values}, {&target});
}

void scatter_add(const Array& target, int axis, const Array& indices, const Array& values) {
  if (indices.numel() > 0) launch(Scatter{axis, true}, {&indices, &values}, {&target});
}

Array spread(const Array& list, int axis, const Shape& shape) {
  Strides strides(shape.size(), 0);
  strides[axis] = list.rank() == 0 ? 0 : list.stride(0);
  return list.view(shape, strides);
}

}  // namespace spool::detail::kernels
