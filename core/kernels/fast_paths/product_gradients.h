#pragma once

#include <spool/core/kernels/operands.h>

#include <array>
#include <optional>

namespace spool::detail::kernels {

/// grad, a, b -> both gradients of a broadcast product, in one pass over `grad`: grad * b summed to
/// a's shape, and grad * a to b's. The outputs have grad's rank, and are dense in its order. One
/// may be grad itself.
struct ProductGradients {};
void decompose(const ProductGradients& instruction, Operands inputs, Operands outputs);

/// With fewer elements, planning one pass costs more than taking a second.
inline constexpr int64_t least_for_one_pass = 4096;

/// The gradients in a's and b's shapes. With `overwrite`, grad is dense, and one of grad's own
/// shape takes its place. Returns nothing where one pass has nothing to gain.
std::optional<std::array<Array, 2>> product_gradients(const Array& grad, const Array& a,
                                                      const Array& b, bool overwrite);

}  // namespace spool::detail::kernels
