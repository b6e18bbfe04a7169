#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

enum class Comparison : uint8_t { equal, not_equal, less, less_equal };

/// Booleans, from two arrays of one dtype broadcast together.
Array compare(Comparison comparison, const Array& a, const Array& b);

/// `a` where `condition` holds and `b` elsewhere, all three broadcast together.
Array where(const Array& condition, const Array& a, const Array& b);

}  // namespace spool::detail::kernels
