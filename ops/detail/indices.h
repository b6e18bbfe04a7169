#pragma once

#include <spool/autograd/tensor.h>

namespace spool::detail {

/// The indices as int64. Refuses other kinds of number, and any index outside `axis` of `shape`.
Tensor checked_indices(std::string_view op, const Tensor& indices, const Shape& shape, int axis);

/// The int64 list of the places in flatten(mask) that are true.
Tensor true_places(const Tensor& mask);

/// For indices into an axis of `size`: whether no later one along that axis names the same place.
Tensor last_at_their_places(const Tensor& grid, int axis, int64_t size);

}  // namespace spool::detail
