#pragma once

// OpenBLAS, for the products that it is better at. It starts threads and reserves much memory, so
// it is loaded only when it is first needed. Where it cannot be used, the register blocks do its
// work.

#include <spool/core/kernels/cpu/product/product.h>

namespace spool::detail::kernels::cpu {

/// Whether it is there, is safe to call, and takes these strides.
template <class T>
bool blas_takes(const Product<T>& product);

/// On the calling thread.
template <class T>
void multiply_by_blas(const Product<T>& product);

}  // namespace spool::detail::kernels::cpu
