#pragma once

#include <spool/ops/registry.h>

namespace spool::detail {

using Entries = std::vector<OpEntry>;

// Each family's source file ends with its entries for the registry.
using Family = Entries();
[[gnu::cold]] Family activation_ops, attention_ops, binary_ops, blend_ops, convolution_ops,
    copy_ops, decomposition_ops, distance_ops, division_ops, dropout_ops, elementwise_loss_ops,
    embedding_ops, expand_ops, fourier_ops, index_ops, join_ops, linalg_ops, loss_ops, matmul_ops,
    normalization_ops, pooling_ops, recompute_ops, recurrent_ops, reduction_ops, scan_ops,
    sequence_edit_ops, sequence_ops, sequence_pool_ops, softmax_ops, sorting_ops, special_ops,
    subscript_ops, triangle_ops, triangular_ops, unary_ops, view_ops, vmap_ops, write_ops;

}  // namespace spool::detail
