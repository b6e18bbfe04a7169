#pragma once

#include <spool/autograd/tensor.h>

#include <optional>

namespace spool {

struct EmbeddingOptions {
  /// A row of the table that gets no gradient. A negative one counts from the end.
  std::optional<int64_t> padding_idx = {};
};

/// The rows of a [count, features] table at integer ids of any shape: [..., features], with the
/// ids' LoD. Refuses an id outside the table.
Tensor embedding(const Tensor& table, const Tensor& ids, EmbeddingOptions options = {});

}  // namespace spool
