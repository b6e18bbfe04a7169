#pragma once

#include <spool/core/array.h>
#include <spool/core/kernels/cells.h>

#include <span>

namespace spool::detail::kernels {

/// A cell that runs along sequences whose rows lie step by step. Step t has the rows from steps[t]
/// up to steps[t + 1], one for each of the first sequences, and never more than the step before.
///
/// All arrays but the weight are row-major matrices, as wide as cells.h says.
struct Recurrence {
  Cell cell;
  std::span<const int64_t> steps;
  Array weight;  ///< [gates, hidden], for the hidden state's share of the gates

  /// Takes `state` from the initial to the final one, and returns the hidden state of every row.
  /// It fills in `trace` if there is one.
  Array forward(const Array& from_input, const Array& bias, const Array& state,
                const Array* trace) const;

  struct GateGradients {
    Array from_input, from_hidden;  ///< one array, but for a GRU
  };

  /// Takes `state_grad` from the final state's gradient to the initial one's.
  GateGradients backward(const Array& output_grad, const Array& state_grad,
                         const Array& trace) const;
};

}  // namespace spool::detail::kernels
