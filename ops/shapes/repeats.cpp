#include <spool/ops/detail/family.h>
#include <spool/ops/reducing/scans.h>
#include <spool/ops/reducing/sorting.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/repeats.h>

namespace spool {

Tensor outer(const Tensor& a, const Tensor& b) {
  if (a.rank() != 1 || b.rank() != 1)
    throw ShapeError("outer: the tensors are {} and {}; both must be lists", a.shape(), b.shape());
  return expand_dims(a, 1) * expand_dims(b, 0);
}

std::vector<Tensor> meshgrid(const Inputs& lists) {
  Shape shape;
  for (const Tensor& list : lists) {
    if (list.rank() > 1) throw ShapeError("meshgrid: a tensor is {}, not a list", list.shape());
    shape.push_back(list.numel());
  }
  const Shape ones(std::vector<int64_t>(lists.size(), 1));
  std::vector<Tensor> grids;
  grids.reserve(lists.size());
  for (int axis = 0; axis < shape.rank(); ++axis)
    grids.push_back(broadcast_to(reshape(lists[axis], ones.with_size(axis, shape[axis])), shape));
  return grids;
}

Tensor repeat_interleave(const Tensor& x, int64_t count, int axis) {
  axis = detail::resolve_axis("repeat_interleave", axis, x.rank());
  if (count < 0) throw ValueError("repeat_interleave: the count is {}, below 0", count);
  const Tensor repeated =
      broadcast_to(expand_dims(x, axis + 1), x.shape().with_axis(axis + 1, count));
  const Tensor copied = repeated.is_contiguous() ? clone(repeated) : contiguous(repeated);
  return flatten(copied, axis, axis + 1);
}

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, int axis) {
  axis = detail::resolve_axis("repeat_interleave", axis, x.rank());
  if (!is_integer(counts.dtype()))
    throw DTypeError("repeat_interleave: the counts are {}, not integers", counts.dtype());
  if (counts.rank() > 1 || (counts.numel() != 1 && counts.numel() != x.size(axis))) {
    throw ShapeError("repeat_interleave: the counts are {}, but axis {} of {} needs 1 or {}",
                     counts.shape(), axis, x.shape(), x.size(axis));
  }
  detail::refuse_any(counts < 0, "repeat_interleave: a count is below 0");
  const Tensor each = broadcast_to(with_lod(counts, {}), {x.size(axis)});
  const UseDevice here(counts.device());
  const Tensor places = arange(sum(each).item<int64_t>());
  return index_select(x, axis, searchsorted(cumsum(each, 0), places, {.right = true}));
}

}  // namespace spool
