#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/layers/embedding.h>
#include <spool/ops/shapes/detail/write.h>

namespace spool {
namespace {

class EmbeddingLookup final : public Operator {
 public:
  explicit EmbeddingLookup(std::optional<int64_t> padding) : padding_(padding) {}

  std::string_view name() const override { return "Embedding"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor& table = in[0];
    const Tensor& ids = in[1];
    const Tensor checked = detail::checked_indices("embedding", ids, table.shape(), 0);
    const Tensor list(
        kernels::reshape(kernels::move_to(checked.array(), table.device()), {ids.numel()}));
    save_constant(list);
    const Shape shape = ids.shape().with_axis(-1, table.size(1));
    const Array rows = kernels::gather(
        table.array(), 0, kernels::spread(list.array(), 0, {ids.numel(), table.size(1)}));
    return Tensor(kernels::reshape(rows, shape), ids.lod());
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor list = saved(0);
    Tensor rows = reshape(grad, {list.numel(), grad.size(-1)});
    if (padding_) rows = where(expand_dims(equal(list, *padding_), 1), 0, rows);
    return {detail::gradient_of_look_up(0, list, rows), {}};
  }

 private:
  std::optional<int64_t> padding_;
};

}  // namespace

Tensor embedding(const Tensor& table, const Tensor& ids, EmbeddingOptions options) {
  if (table.rank() != 2)
    throw ShapeError("embedding: the table is {}; it must be [count, features]", table.shape());
  std::optional<int64_t>& padding = options.padding_idx;
  if (padding && (*padding < -table.size(0) || *padding >= table.size(0))) {
    throw IndexError("embedding: padding_idx {} is out of range for the table {}", *padding,
                     table.shape());
  }
  if (padding && *padding < 0) *padding += table.size(0);
  return perform<EmbeddingLookup>({table, ids}, padding);
}

detail::Entries detail::embedding_ops() {
  const auto looked_up = [](const Tensor& table) {
    return embedding(table, tensor({{2, 0}, {2, 1}}, DType::i64));
  };
  return {{"Embedding",
           "dtable[i] = the sum of g where the id is i, and 0 for the padding row",
           {{looked_up, {{4, 3}}}, {looked_up, {{3, 0}}}}}};
}

}  // namespace spool
