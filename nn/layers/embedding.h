#pragma once

#include <spool/nn/module.h>
#include <spool/ops/layers/embedding.h>

namespace spool::nn {

/// Integer ids [...] to [..., features], with their LoD. The table starts standard normal, and its
/// padding row at zero.
class Embedding : public Layer {
 public:
  Embedding(int64_t count, int64_t features, EmbeddingOptions options = {});
  Tensor forward(const Tensor& ids) override;
  /// [..., features] to [..., count]: the product with each row, for a head that shares the table.
  Tensor scores(const Tensor& x) const;

  Tensor weight;  ///< [count, features]

 private:
  detail::Members public_tensors() override { return {{"weight", &weight}}; }

  EmbeddingOptions options_;
};

}  // namespace spool::nn
