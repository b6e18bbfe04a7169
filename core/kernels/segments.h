#pragma once

#include <spool/core/array.h>

#include <span>

namespace spool::detail::kernels {

/// Row i of `x`, once for each row from offsets[i] up to offsets[i + 1].
Array repeat_rows(const Array& x, std::span<const int64_t> offsets);

/// Row i is the sum of x's rows from offsets[i] up to offsets[i + 1]. For float32 and float64.
Array sum_segments(const Array& x, std::span<const int64_t> offsets);

}  // namespace spool::detail::kernels
