#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/axes.h>

namespace spool {

enum class ExpandMode : uint8_t { broadcast, tile };

/// x broadcast together with `shape`, as a view: a 1 on either side stretches, and -1 keeps an
/// axis of x. With ExpandMode::tile an axis may also grow to a whole multiple of its size, which
/// copies.
Tensor expand(const Tensor& x, const Shape& shape, ExpandMode mode = ExpandMode::broadcast);

/// A view of exactly this shape: only x stretches.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// The reverse of broadcast_to: sums over the axes that `shape` lacks or has as 1.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// x repeated along each axis. The shorter of x's shape and `repeats` is padded with leading 1s.
Tensor tile(const Tensor& x, const Shape& repeats);

/// A view with axes of size 1 at these positions of the result: for one, in -(rank + 1) .. rank.
Tensor expand_dims(const Tensor& x, const Axes& axes);
/// The same, with the axis in an integer tensor of one element.
Tensor expand_dims(const Tensor& x, const Tensor& axis);

/// A view of b that lies on a's axes from `axis` on, as in `images + align_axis(bias, images, 1)`.
/// -1 lays it on the last ones. b's leading and trailing 1s are ignored; the rest must match a.
Tensor align_axis(const Tensor& b, const Tensor& a, int axis = -1);

}  // namespace spool
