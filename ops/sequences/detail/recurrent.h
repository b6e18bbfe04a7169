#pragma once

#include <spool/autograd/inputs.h>
#include <spool/core/kernels/fast_paths/layers/recurrence.h>

namespace spool::detail {

using kernels::Cell;

/// One direction of one layer, in PyTorch's layouts.
struct CellWeights {
  Tensor input, hidden, input_bias, hidden_bias;
};

/// Runs a cell along sequences whose rows lie step by step. Sequence t of `steps` is step t: a row
/// for each of the first sequences of the batch, and never more than the step before has.
///
/// x is [rows, features]. A state is [batch, hidden], and an LSTM's has the cell state beside that.
/// Returns every row's hidden state, and the final state.
Inputs recur(Cell cell, const Lod& steps, const Tensor& x, const Tensor& state,
             const CellWeights& weights);

/// The gradients at the gates of every row, and of the initial state.
struct GateGradients {
  Tensor from_input, from_hidden, state;
  Tensor hidden;  ///< no gradient: the hidden state that each row started from
};

/// The same steps once more and then backwards, all in ops, for a backward that creates a graph.
GateGradients unroll_and_rewind(Cell cell, const Lod& steps, const Tensor& x, Tensor state,
                                const CellWeights& weights, const Tensor& output_grad,
                                const Tensor& final_grad);

}  // namespace spool::detail
