#pragma once

#include <spool/core/array.h>
#include <spool/core/kernels/reducer.h>
#include <spool/core/scalar.h>

#include <span>

namespace spool::detail::kernels {

// Segment i is the rows from offsets[i] up to offsets[i + 1]. Results are row-major.

/// Row i of `x`, once for each row of segment i.
Array repeat_rows(const Array& x, std::span<const int64_t> offsets);

/// Row i reduces segment i of `x`. An empty one gives the reducer's identity.
Array reduce_segments(Reducer reducer, const Array& x, std::span<const int64_t> offsets);

/// For each segment and column, the first row of `x` with the largest element, where NaN beats all.
/// An empty segment gives row 0.
Array find_segment_peaks(const Array& x, std::span<const int64_t> offsets);

/// Row i is row picks[i] of `x`, or all `fill` where that is negative.
Array pick_rows(const Array& x, std::span<const int64_t> picks, Scalar fill);

}  // namespace spool::detail::kernels
