#include <spool/core/kernels/fast_paths/triangle.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/shapes/triangles.h>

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
    return {perform<TrianglePart>({grad}, diagonal_, lower_)};
  }

 private:
  int64_t diagonal_;
  bool lower_;
};

Array main_diagonal(const Array& x) {
  const Array column = x.view(x.shape().with_size(-1, 1), x.strides()).select(x.rank() - 1, 0);
  detail::Strides strides = column.strides();
  strides.back() += x.strides().back();
  return column.view(column.shape().with_size(-1, std::min(x.shape()[-2], x.shape()[-1])), strides);
}

struct Diagonal final : Operator {
  std::string_view name() const override { return "Diagonal"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    return Tensor(main_diagonal(in[0].array()), detail::lod_if(in[0].rank() > 2, in[0]));
  }

  Gradients backward(const Tensor& grad) override;
};

// Zeros, with the input on their diagonal.
class Undiagonal final : public Operator {
 public:
  explicit Undiagonal(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "Undiagonal"; }

  Tensor forward(Inputs in) override {
    Array result = kernels::full(shape_, 0, in[0].dtype(), in[0].device());
    kernels::copy(main_diagonal(result), in[0].array());
    return Tensor(std::move(result), detail::lod_if(in[0].rank() > 1, in[0]));
  }

  Gradients backward(const Tensor& grad) override { return {diagonal(grad)}; }

 private:
  Shape shape_;
};

Gradients Diagonal::backward(const Tensor& grad) {
  return {perform<Undiagonal>({grad}, input_shape(0))};
}

}  // namespace

Tensor diagonal(const Tensor& x) {
  if (x.rank() < 2)
    throw ShapeError("diagonal: the tensor is {}, but it must have at least 2 axes", x.shape());
  return perform_view<Diagonal>(x);
}

Tensor diag(const Tensor& x) {
  if (x.rank() == 1) return perform<Undiagonal>({x}, Shape{x.size(0), x.size(0)});
  if (x.rank() == 2) return clone(diagonal(x));
  throw ShapeError("diag: the tensor is {}, but it must be a list or a matrix", x.shape());
}

Tensor tril(const Tensor& x, int64_t diagonal) {
  return perform<TrianglePart>({x}, diagonal, true);
}

Tensor triu(const Tensor& x, int64_t diagonal) {
  return perform<TrianglePart>({x}, diagonal, false);
}

detail::Entries detail::triangle_ops() {
  const auto samples = [](Tensor (*op)(const Tensor&, int64_t)) {
    const auto central = [op](const Tensor& x) { return op(x, 0); };
    const auto shifted = [op](const Tensor& x) { return op(x, -1); };
    return std::vector<Sample>{{central, {{3, 4}}}, {shifted, {{2, 4, 2}}}, {central, {{3, 0}}}};
  };
  return {
      {"Diagonal",
       "dx = zeros, with g on the diagonal",
       {{diagonal, {{2, 3, 4}}}, {diagonal, {{3, 2}}}, {diagonal, {{3, 0}}}}},
      {"Undiagonal", "dx = diagonal(g)", {{diag, {{3}}}, {diag, {{0}}}}},
      {"Tril", "dx = tril(g, diagonal)", samples(tril)},
      {"Triu", "dx = triu(g, diagonal)", samples(triu)},
  };
}

}  // namespace spool
