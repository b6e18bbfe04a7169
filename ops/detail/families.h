#pragma once

#include <spool/ops/registry.h>

namespace spool::detail {

using Entries = std::vector<OpEntry>;

// Each family's source file ends with its entries for the registry.
[[gnu::cold]] Entries activation_ops();
[[gnu::cold]] Entries attention_ops();
[[gnu::cold]] Entries binary_ops();
[[gnu::cold]] Entries blend_ops();
[[gnu::cold]] Entries convolution_ops();
[[gnu::cold]] Entries copy_ops();
[[gnu::cold]] Entries decomposition_ops();
[[gnu::cold]] Entries distance_ops();
[[gnu::cold]] Entries division_ops();
[[gnu::cold]] Entries dropout_ops();
[[gnu::cold]] Entries elementwise_loss_ops();
[[gnu::cold]] Entries embedding_ops();
[[gnu::cold]] Entries expand_ops();
[[gnu::cold]] Entries index_ops();
[[gnu::cold]] Entries join_ops();
[[gnu::cold]] Entries linalg_ops();
[[gnu::cold]] Entries loss_ops();
[[gnu::cold]] Entries matmul_ops();
[[gnu::cold]] Entries normalization_ops();
[[gnu::cold]] Entries pooling_ops();
[[gnu::cold]] Entries recompute_ops();
[[gnu::cold]] Entries recurrent_ops();
[[gnu::cold]] Entries reduction_ops();
[[gnu::cold]] Entries scan_ops();
[[gnu::cold]] Entries sequence_edit_ops();
[[gnu::cold]] Entries sequence_ops();
[[gnu::cold]] Entries sequence_pool_ops();
[[gnu::cold]] Entries softmax_ops();
[[gnu::cold]] Entries sorting_ops();
[[gnu::cold]] Entries subscript_ops();
[[gnu::cold]] Entries triangle_ops();
[[gnu::cold]] Entries trigonometry_ops();
[[gnu::cold]] Entries unary_ops();
[[gnu::cold]] Entries view_ops();
[[gnu::cold]] Entries vmap_ops();

}  // namespace spool::detail
