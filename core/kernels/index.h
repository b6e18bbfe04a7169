#pragma once

#include <spool/core/array.h>

#include <optional>

namespace spool::detail::kernels {

// Indices are int64 and in range. They have the rank of the array that they index, and are no
// larger than it on the other axes. An expanded view of a list picks whole slices at once.

/// Some index that is not from 0 up to `size`, if there is one.
std::optional<int64_t> find_out_of_range(const Array& indices, int64_t size);

/// The result has the indices' shape: on axis 0, result[i][j] = x[indices[i][j]][j].
Array gather(const Array& x, int axis, const Array& indices);

/// On axis 0, target[indices[i][j]][j] += values[i][j]. The values have the indices' shape.
void scatter_add(const Array& target, int axis, const Array& indices, const Array& values);

/// The same with = for +=. Where an index repeats, the last value stays.
void scatter(const Array& target, int axis, const Array& indices, const Array& values);

}  // namespace spool::detail::kernels
