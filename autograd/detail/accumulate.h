#pragma once

#include <spool/autograd/tensor.h>

namespace spool::detail {

// How the engine sums gradients. Each of these is recorded where a graph is being created, and
// otherwise reuses a buffer that nobody else can see.

/// total += term. A sum of 16-bit gradients is float32, and so is such a tensor's grad().
void add_term(Tensor& total, Tensor term);

/// The same, where `total` may still be undefined.
inline void accumulate(Tensor& total, Tensor&& term) {
  if (total.defined()) return add_term(total, std::move(term));
  total = std::move(term);
}

/// The same values in a row-major buffer that is shared with nothing.
Tensor make_own(Tensor grad);

/// Adds to the grad() that the notes hold.
void deposit(Notes& notes, Tensor grad);

}  // namespace spool::detail
