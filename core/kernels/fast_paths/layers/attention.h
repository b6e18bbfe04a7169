#pragma once

#include <spool/core/kernels/operands.h>
#include <spool/core/kernels/primitives/generate.h>

#include <array>
#include <optional>

namespace spool::detail::kernels {

/// Some rows of queries, and the rows of keys and values that they attend to.
struct AttentionSpan {
  using OnlyWords = void;
  int64_t first_query, queries;
  int64_t first_key, keys;
};

/// q, k, v, [mask] -> softmax(scale q k^T) v, for each span of each matrix.
///
///     q:    [..., queries, features]
///     k:    [..., keys, features]
///     v:    [..., keys, outputs]
///     mask: [..., queries, keys], true where a query may attend; with one span only
///
/// They have the same leading axes and any strides. A query that may attend to nothing gives 0.
struct Attention {
  bool causal;
  double scale;
  std::span<const AttentionSpan> spans;  ///< together they cover each row once, in order
  /// For the weights, numbered span by span, and row-major as [..., queries, keys] within each.
  std::optional<DropoutFactors> dropout;
  bool from_end = false;

  /// If it is causal, query i of a span sees the keys up to i plus this.
  int64_t lead(const AttentionSpan& span) const { return from_end ? span.keys - span.queries : 0; }
};

/// grad, q, k, v, [mask] -> the gradients of q, k and v. It works the weights out again, so it
/// needs nothing from the forward pass.
struct AttentionBackward {
  Attention forward;
};

void decompose(const Attention& instruction, Operands inputs, Operands outputs);
void decompose(const AttentionBackward& instruction, Operands inputs, Operands outputs);

// Results are in their inputs' memory order. The mask may be null.
Array attention(const Attention& instruction, const Array& q, const Array& k, const Array& v,
                const Array* mask);
std::array<Array, 3> attention_backward(const Attention& forward, const Array& grad, const Array& q,
                                        const Array& k, const Array& v, const Array* mask);

}  // namespace spool::detail::kernels
