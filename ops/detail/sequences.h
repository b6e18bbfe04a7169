#pragma once

// What the sequence ops share.

#include <spool/autograd/tensor.h>

#include <span>

namespace spool::detail {

/// The offsets of x's last level. Refuses a tensor with no LoD.
std::span<const int64_t> sequence_offsets(std::string_view op, const Tensor& x);

/// All levels but the last: the LoD of a tensor with one row for each sequence.
inline Lod outer_levels(const Lod& lod) { return lod.first_levels(lod.levels() - 1); }
/// The reverse: `outer`, with a last level of these offsets.
inline Lod with_last_level(const Lod& outer, std::span<const int64_t> offsets) {
  return outer.first_levels(outer.levels(), offsets);
}

/// Row i is the sum of the rows in sequence i of `lod`. The result has no LoD.
Tensor sum_sequences(const Tensor& x, const Lod& lod);

/// A list of rows that names none twice, with -1 for no row. Like a LoD, it stays on the CPU.
using Picks = SmallVector<int64_t, 4>;

/// Row i is row picks[i] of x, or all `fill`. The gradient is picked too, and nothing is added up.
Tensor pick_rows(const Tensor& x, const Picks& picks, const Lod& lod = {}, Scalar fill = 0);
/// The picks that put picked rows back among `rows`.
Picks undo_picks(const Picks& picks, int64_t rows);

}  // namespace spool::detail
