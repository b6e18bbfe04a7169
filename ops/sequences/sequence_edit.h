#pragma once

#include <spool/autograd/inputs.h>

#include <vector>

namespace spool {

// These work on the outermost level of a LoD, and take any dtype.

/// Joins tensors along their rows, each as one sequence. Where they all have LoDs of one depth, the
/// result has a level more. Refuses an empty list.
Tensor from_sequences(const Inputs& sequences);

/// The reverse: a view of each sequence, with the levels below it.
std::vector<Tensor> to_sequences(const Tensor& x);

/// The sequences at a list of indices, each with all that it holds. An index may repeat.
Tensor select_sequences(const Tensor& x, const Tensor& indices);

// These work on the last level, and keep the levels above it.

/// int64 [sequences].
Tensor sequence_lengths(const Tensor& x);

/// int64 [rows], with x's LoD: 0, 1, ... in each sequence.
Tensor sequence_positions(const Tensor& x);

/// Each sequence from its last row to its first.
Tensor sequence_reverse(const Tensor& x);

/// Sequence i of the result is sequence i of each tensor in turn. They have the same count of
/// sequences and the same levels above, and promote to one dtype.
Tensor sequence_concat(const Inputs& tensors);

/// Of sequence i, lengths[i] rows from starts[i] on. Refuses a slice that leaves its sequence.
Tensor sequence_slice(const Tensor& x, const Tensor& starts, const Tensor& lengths);

/// [rows, ...] as [sequences, longest, ...], with `value` after each sequence's end.
Tensor sequence_pad(const Tensor& x, Scalar value = 0);

/// The reverse: the first lengths[i] entries of x[i] become sequence i.
Tensor sequence_unpad(const Tensor& x, const Tensor& lengths);

/// Boolean [..., width], true before each length. A width of -1 is the largest length.
Tensor sequence_mask(const Tensor& lengths, int64_t width = -1);

}  // namespace spool
