#include <spool/nn/layers/embedding.h>
#include <spool/nn/lora.h>
#include <spool/ops/binary.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/views.h>

namespace spool::nn {

Embedding::Embedding(int64_t count, int64_t features, EmbeddingOptions options)
    : options_(options) {
  if (count < 0 || features < 0)
    throw ShapeError("Embedding: the sizes {} and {} must not be negative", count, features);
  const std::optional<int64_t> padding = options.padding_idx;
  if (padding && (*padding < -count || *padding >= count))
    throw IndexError("Embedding: padding_idx {} is out of range for {} rows", *padding, count);
  weight = parameter("weight", {count, features}, [&] {
    Tensor table = randn({count, features});
    if (padding) select(table, 0, *padding).assign(0);
    return table;
  });
}

Tensor Embedding::forward(const Tensor& ids) {
  require_not_moved();
  const auto* update = transform_of<LowRank>(weight);
  if (!update) return embedding(value_of(weight), ids, options_);
  const Tensor added = matmul(embedding(update->b, ids, options_) * update->scale, update->a);
  return embedding(weight, ids, options_) + cast(added, weight.dtype());
}

Tensor Embedding::scores(const Tensor& x) const {
  require_not_moved();
  return project_with(x, weight);
}

}  // namespace spool::nn
