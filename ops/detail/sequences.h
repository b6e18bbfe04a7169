#pragma once

// What the sequence ops share.

#include <spool/autograd/tensor.h>

#include <span>

namespace spool::detail {

/// The offsets of x's last level. Refuses a tensor with no LoD.
std::span<const int64_t> sequence_offsets(std::string_view op, const Tensor& x);

/// All levels but the last: the LoD of a tensor with one row for each sequence.
Lod outer_levels(const Lod& lod);
/// The reverse: `outer`, with a last level of these offsets.
Lod with_last_level(const Lod& outer, std::vector<int64_t> offsets);

/// Row i is the sum of the rows in sequence i of `lod`. The result has no LoD.
Tensor sum_sequences(const Tensor& x, const Lod& lod);

/// Row i is row picks[i] of x, or all `fill` where that is -1. The picks are a contiguous int64
/// list that names no row twice, so the gradient is picked too, and nothing is added up.
Tensor pick_rows(const Tensor& x, const Tensor& picks, const Lod& lod = {}, Scalar fill = 0);

/// The picks that put picked rows back among `rows`.
Tensor undo_picks(const Tensor& picks, int64_t rows);

}  // namespace spool::detail
