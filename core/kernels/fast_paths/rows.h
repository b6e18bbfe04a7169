#pragma once

#include <spool/core/kernels/operands.h>
#include <spool/core/scalar.h>

namespace spool::detail::kernels {

// Work on whole rows, for sequences. Segment i is the rows from offsets[i] up to offsets[i + 1].
// All the arrays are row-major.

/// x -> row i of it, once for each row of segment i.
struct RepeatRows {
  std::span<const int64_t> offsets;
};

/// x -> for each segment and column, the first row of x with the largest element, where NaN beats
/// all. An empty segment gives row 0.
struct SegmentPeaks {
  std::span<const int64_t> offsets;
};

/// x, a list of int64 ids for its rows -> the same for the rows of each id. An id that no row has
/// gives -1.
struct GroupPeaks {};

/// x -> out, whose row i is row picks[i] of x, or all `fill` where that is negative.
struct PickRows {
  std::span<const int64_t> picks;
  Scalar fill;
};

void decompose(const RepeatRows& instruction, Operands inputs, Operands outputs);
void decompose(const SegmentPeaks& instruction, Operands inputs, Operands outputs);
void decompose(const GroupPeaks& instruction, Operands inputs, Operands outputs);
void decompose(const PickRows& instruction, Operands inputs, Operands outputs);

Array repeat_rows(const Array& x, std::span<const int64_t> offsets);
Array find_segment_peaks(const Array& x, std::span<const int64_t> offsets);
Array find_group_peaks(const Array& x, const Array& ids, int64_t count);
Array pick_rows(const Array& x, std::span<const int64_t> picks, Scalar fill);

/// A row-major array as [rows, all the rest].
Array as_matrix(const Array& x);

}  // namespace spool::detail::kernels
