#pragma once

#include <spool/core/array.h>

#include <optional>

namespace spool::detail::kernels {

/// With fewer elements, planning one pass costs more than taking a second.
inline constexpr int64_t least_for_one_pass = 4096;

struct ProductGradients {
  Array a, b;
};

/// Both gradients of a broadcast product, in one pass over `grad`: grad * b summed to a's shape,
/// and grad * a to b's. With `overwrite`, grad is dense, and one of grad's own shape takes its
/// place.
///
/// Returns nothing where neither operand is stretched, or two passes suit the layout better.
std::optional<ProductGradients> product_gradients(const Array& grad, const Array& a, const Array& b,
                                                  bool overwrite);

}  // namespace spool::detail::kernels
