#pragma once

#include <spool/autograd/detail/notes.h>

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

/// A dense copy in this order, or row-major.
Tensor copy_of_gradient(const Tensor& grad, const AxisOrder* order);

/// The same values in a row-major buffer that is shared with nothing.
Tensor make_own(Tensor grad);

/// Adds to the grad() that the notes hold.
void deposit(Notes& notes, Tensor grad, bool is_own = false);
/// The same for a list of threes: a leaf, the ids of some of its rows or nothing, and their
/// gradient, which nothing else has.
void deposit_all(const Inputs& deposits);

}  // namespace spool::detail
