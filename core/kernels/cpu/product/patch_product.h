#pragma once

#include <spool/core/kernels/cpu/product/finisher.h>

namespace spool::detail::kernels::cpu {

/// out[g, row, n] = bias[g, n] + the sum over k of patches[g, row, k] * factors[g, k, n].
///
/// `row` and `k` each stand for three axes with any strides, so `patches` can be an overlapping
/// view of an image, and is never copied out. `out` and `bias` are dense along n, and `bias` may be
/// null. With `depthwise`, column n reads the element that lies n places after patches[g, row, k].
///
/// A long sum is cut into runs by the sizes alone, so its bits do not depend on the threads. With a
/// finisher, `out` is all of its result.
void multiply_patches(const Array& out, const Array& patches, const Array& factors,
                      const Array* bias, bool depthwise, const Finisher* finisher = nullptr);

}  // namespace spool::detail::kernels::cpu
