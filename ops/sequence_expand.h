#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// A view of x whose rows form the sequences of `lod`. An empty Lod takes x's away.
[[nodiscard]] Tensor with_lod(const Tensor& x, const Lod& lod);

/// Row i of x, once for each row of sequence i in the LoD's last level. The result has that LoD.
/// Of y, only the LoD is used.
Tensor sequence_expand(const Tensor& x, const Lod& lod);
Tensor sequence_expand(const Tensor& x, const Tensor& y);

/// Sequence i of x's last level, as often as entry i of y's `level` is long. Each copy is a
/// sequence of the result. Where x has no LoD its rows repeat, and the result has none either.
Tensor sequence_repeat(const Tensor& x, const Tensor& y, int level = -1);

}  // namespace spool
