#pragma once

#include <spool/ops/registry.h>

namespace spool::detail {

using Entries = std::vector<OpEntry>;

// Each family's source file ends with its entries for the registry.
[[gnu::cold]] Entries activation_ops();
[[gnu::cold]] Entries binary_ops();
[[gnu::cold]] Entries copy_ops();
[[gnu::cold]] Entries expand_ops();
[[gnu::cold]] Entries index_ops();
[[gnu::cold]] Entries join_ops();
[[gnu::cold]] Entries loss_ops();
[[gnu::cold]] Entries matmul_ops();
[[gnu::cold]] Entries reduction_ops();
[[gnu::cold]] Entries sequence_ops();
[[gnu::cold]] Entries softmax_ops();
[[gnu::cold]] Entries unary_ops();
[[gnu::cold]] Entries view_ops();

}  // namespace spool::detail
