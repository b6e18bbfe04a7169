#include <spool/core/kernels/fast_paths/triangle.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/triangles.h>

namespace spool {
namespace {

class TrianglePart final : public Operator {
 public:
  TrianglePart(int64_t diagonal, bool lower) : diagonal_(diagonal), lower_(lower) {}

  std::string_view name() const override { return lower_ ? "Tril" : "Triu"; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    if (x.rank() < 2) {
      throw ShapeError("{}: the tensor is {}, but it must have at least 2 axes",
                       lower_ ? "tril" : "triu", x.shape());
    }
    return Tensor(kernels::triangle(x.array(), diagonal_, lower_), detail::lod_if(x.rank() > 2, x));
  }

  Gradients backward(const Tensor& grad) override {
    return {record<TrianglePart>({grad}, diagonal_, lower_)};
  }

 private:
  int64_t diagonal_;
  bool lower_;
};

}  // namespace

Tensor tril(const Tensor& x, int64_t diagonal) { return record<TrianglePart>({x}, diagonal, true); }

Tensor triu(const Tensor& x, int64_t diagonal) {
  return record<TrianglePart>({x}, diagonal, false);
}

detail::Entries detail::triangle_ops() {
  const auto samples = [](Tensor (*op)(const Tensor&, int64_t)) {
    const auto central = [op](const Tensor& x) { return op(x, 0); };
    const auto shifted = [op](const Tensor& x) { return op(x, -1); };
    return std::vector<Sample>{{central, {{3, 4}}}, {shifted, {{2, 4, 2}}}, {central, {{3, 0}}}};
  };
  return {
      {"Tril", "dx = tril(g, diagonal)", samples(tril)},
      {"Triu", "dx = triu(g, diagonal)", samples(triu)},
  };
}

}  // namespace spool
