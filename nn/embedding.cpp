#include <spool/nn/embedding.h>
#include <spool/ops/random.h>
#include <spool/ops/views.h>

namespace spool::nn {

Embedding::Embedding(int64_t count, int64_t features, EmbeddingOptions options)
    : options_(options) {
  if (count < 0 || features < 0)
    throw ShapeError("Embedding: the sizes {} and {} must not be negative", count, features);
  const std::optional<int64_t> padding = options.padding_idx;
  if (padding && (*padding < -count || *padding >= count))
    throw IndexError("Embedding: padding_idx {} is out of range for {} rows", *padding, count);
  const Tensor table = randn({count, features});
  if (padding) select(table, 0, *padding).assign(0);
  weight = parameter("weight", table);
}

Tensor Embedding::forward(const Tensor& ids) {
  require_not_moved();
  return embedding(value_of(weight), ids, options_);
}

}  // namespace spool::nn
