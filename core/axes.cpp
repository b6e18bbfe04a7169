#include <spool/core/axes.h>
#include <spool/core/base/error.h>

#include <fmt/ranges.h>

namespace spool {

Axes Axes::all(int rank) {
  Axes result{};
  for (int axis = 0; axis < rank; ++axis) result.axes_.push_back(axis);
  return result;
}

namespace detail {

int resolve_axis(std::string_view op, int64_t axis, int rank) {
  if (rank == 0) throw ShapeError("{}: a tensor of rank 0 has no axis {}", op, axis);
  if (axis < -rank || axis >= rank) {
    throw ShapeError("{}: axis {} is out of range; it must be in {} .. {}", op, axis, -rank,
                     rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet::AxisSet(std::string_view op, const Axes& axes, int rank) {
  if (rank > max_rank) throw ShapeError("{}: a shape has at most {} axes", op, max_rank);
  for (const int64_t typed : axes) {
    const int axis = resolve_axis(op, typed, rank);
    if (contains(axis)) {
      throw ShapeError("{}: the axes [{}] name axis {} twice", op,
                       fmt::join(axes.begin(), axes.end(), ", "), axis);
    }
    bits_ |= uint64_t{1} << axis;
  }
}

Shape AxisSet::collapse(Shape shape) const {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (contains(axis)) shape[axis] = 1;
  }
  return shape;
}

Shape AxisSet::remove(const Shape& shape) const {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!contains(axis)) result.push_back(shape[axis]);
  }
  return result;
}

}  // namespace detail
}  // namespace spool
