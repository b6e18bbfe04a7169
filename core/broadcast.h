#pragma once

#include <spool/core/shape.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace spool {

/// The shape of `a + b`, by NumPy's rule: axes pair up from the last, and a 1 stretches.
/// Like everything in this header, it throws a ShapeError where the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Two shapes, with neighbouring axes that broadcast alike merged into one.
///
/// Reshaping x to `x_reshape` and repeating it `x_bcast` times along each axis gives
/// `result_shape`, which is `output_shape` merged. The same holds for y.
struct BroadcastPlan {
  BroadcastPlan(const Shape& x, const Shape& y);

  std::vector<int64_t> output_shape, result_shape, x_reshape, x_bcast, y_reshape, y_bcast;
  /// The axes of `output_shape` on which each side has size 1, even if the other has too.
  std::vector<int> grad_x_reduce_axes, grad_y_reduce_axes;
};

/// The axes of the result that each side lacks or is stretched on: its gradient sums over them.
struct BackwardAxes {
  std::vector<int> a, b;
};
BackwardAxes broadcast_backward_axes(const Shape& a, const Shape& b);

/// Both shapes, padded with leading 1s to one rank.
struct BackwardDims {
  Shape a, b;
};
BackwardDims broadcast_backward_dims(const Shape& a, const Shape& b);

/// `a` seen as [pre, n, post], where b covers the n.
struct AxisBroadcast {
  int64_t pre, n, post;
};

/// Lays b on a's axes from `axis` on; -1 lays it on the last ones. b's leading and trailing 1s are
/// ignored, and the rest must match a exactly.
AxisBroadcast axis_broadcast_sizes(const Shape& a, const Shape& b, int axis = -1);

namespace detail {

/// broadcast_shapes, refusing in the name of `op`.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// Whether `from` stretches to exactly `to`.
bool broadcasts_to(const Shape& from, const Shape& to);

/// `shape` with leading 1s up to `rank`.
Shape pad_to_rank(const Shape& shape, int rank);

/// b in a's rank, placed as axis_broadcast_sizes places it.
Shape align_shape(std::string_view op, const Shape& a, const Shape& b, int axis);

}  // namespace detail
}  // namespace spool
