#include <spool/core/base/error.h>
#include <spool/core/broadcast.h>
#include <spool/core/detail/merge_axes.h>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace spool {
namespace {

// Shapes that fail at the end often match elsewhere, as a bias for each channel does.
std::string suggest_alignment(const Shape& a, const Shape& b) {
  const bool b_is_shorter = b.rank() < a.rank();
  const Shape& longer = b_is_shorter ? a : b;
  const Shape& shorter = b_is_shorter ? b : a;
  const auto* match = std::ranges::search(longer, shorter).begin();
  if (match == longer.end()) return "";
  return fmt::format("\nTo line {0} up with axis {1}, use align_axis({2}, {1}).", shorter,
                     match - longer.begin(), b_is_shorter ? "b, a" : "a, b");
}

std::vector<int> stretched_axes(const Shape& shape, const Shape& result) {
  std::vector<int> axes;
  const int lead = result.rank() - shape.rank();
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (axis < lead || shape[axis - lead] != result[axis]) axes.push_back(axis);
  }
  return axes;
}

// The axes of `shape` from `first` up to `last` are those between its leading and trailing 1s.
std::pair<int, int> without_outer_ones(const Shape& shape) {
  int first = 0;
  int last = shape.rank();
  while (first < last && shape[first] == 1) ++first;
  while (first < last && shape[last - 1] == 1) --last;
  return {first, last};
}

}  // namespace

Shape detail::broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = -1; axis >= -std::min(a.rank(), b.rank()); --axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      throw ShapeError("{}: shapes {} and {} do not broadcast: axis {} has sizes {} and {}.{}", op,
                       a, b, axis, a[axis], b[axis], suggest_alignment(a, b));
    }
    result[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  result.numel();  // refuses negative and overflowing sizes
  return result;
}

bool detail::broadcasts_to(const Shape& from, const Shape& to) {
  return from.rank() <= to.rank() &&
         std::equal(from.begin(), from.end(), to.end() - from.rank(),
                    [](int64_t size, int64_t target) { return size == 1 || size == target; });
}

Shape detail::pad_to_rank(const Shape& shape, int rank) {
  Shape result;
  for (int axis = shape.rank(); axis < rank; ++axis) result.push_back(1);
  for (const int64_t size : shape) result.push_back(size);
  return result;
}

Shape detail::align_shape(std::string_view op, const Shape& a, const Shape& b, int axis) {
  const int room = a.rank() - b.rank();
  if (room < 0) throw ShapeError("{}: {} has more axes than {}, so cannot lie on it", op, b, a);
  if (axis < -1 || axis > room) {
    throw ShapeError("{}: {} cannot lie on {} from axis {}; the axis must be -1 or in 0 .. {}", op,
                     b, a, axis, room);
  }
  const int start = axis == -1 ? room : axis;
  const auto [first, last] = without_outer_ones(b);
  Shape aligned = pad_to_rank({}, a.rank());
  for (int i = first; i < last; ++i) {
    if (b[i] != a[start + i]) {
      throw ShapeError("{}: {} does not lie on {} from axis {}: axis {} has size {}, not {}", op, b,
                       a, start, start + i, a[start + i], b[i]);
    }
    aligned[start + i] = b[i];
  }
  return aligned;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  return detail::broadcast_shapes("broadcast_shapes", a, b);
}

BroadcastPlan::BroadcastPlan(const Shape& x, const Shape& y) {
  struct Axis {
    int64_t size = 1;
    bool x_stretches = false;
    bool y_stretches = false;
  };

  const Shape output = detail::broadcast_shapes("BroadcastPlan", x, y);
  const auto [padded_x, padded_y] = broadcast_backward_dims(x, y);
  std::vector<Axis> axes;
  for (int axis = 0; axis < output.rank(); ++axis) {
    output_shape.push_back(output[axis]);
    axes.push_back({output[axis], padded_x[axis] == 1, padded_y[axis] == 1});
    if (padded_x[axis] == 1) grad_x_reduce_axes.push_back(axis);
    if (padded_y[axis] == 1) grad_y_reduce_axes.push_back(axis);
  }

  detail::merge_axes(axes, [](const Axis& outer, const Axis& inner) {
    return outer.x_stretches == inner.x_stretches && outer.y_stretches == inner.y_stretches;
  });
  if (axes.empty()) axes.emplace_back();
  for (const auto& [size, x_stretches, y_stretches] : axes) {
    result_shape.push_back(size);
    x_reshape.push_back(x_stretches ? 1 : size);
    x_bcast.push_back(x_stretches ? size : 1);
    y_reshape.push_back(y_stretches ? 1 : size);
    y_bcast.push_back(y_stretches ? size : 1);
  }
}

BackwardAxes broadcast_backward_axes(const Shape& a, const Shape& b) {
  const Shape result = detail::broadcast_shapes("broadcast_backward_axes", a, b);
  return {stretched_axes(a, result), stretched_axes(b, result)};
}

BackwardDims broadcast_backward_dims(const Shape& a, const Shape& b) {
  const int rank = detail::broadcast_shapes("broadcast_backward_dims", a, b).rank();
  return {detail::pad_to_rank(a, rank), detail::pad_to_rank(b, rank)};
}

AxisBroadcast axis_broadcast_sizes(const Shape& a, const Shape& b, int axis) {
  const int64_t n = detail::align_shape("axis_broadcast_sizes", a, b, axis).numel();
  const int start = axis == -1 ? a.rank() - b.rank() : axis;
  const auto [first, last] = without_outer_ones(b);
  return {a.between(0, start + first).numel(), n, a.between(start + last, a.rank()).numel()};
}

}  // namespace spool
