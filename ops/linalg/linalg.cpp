#include <spool/core/kernels/host/linalg.h>
#include <spool/ops/linalg/detail/matrices.h>

#include <algorithm>

namespace spool {
namespace {

using detail::adjoint;
using detail::checked_square;
using detail::stack_lod;

// x = a^-1 b
struct Solve final : BroadcastOperator {
  std::string_view name() const override { return "Solve"; }

  Tensor forward(Inputs in) override {
    Array values = kernels::solve("solve", in[0].array(), in[1].array());
    Lod lod = values.rank() > 2 ? detail::broadcast_lod("solve", in, values.shape()) : Lod();
    Tensor x(std::move(values), std::move(lod));
    save(in[0]);
    save(needs_grad(0) ? x : Tensor());
    return x;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor db = perform<Solve>({adjoint(saved(0)), grad});
    return {unbroadcast(0, [&] { return -matmul(db, adjoint(saved(1))); }), unbroadcast(1, db)};
  }
};

class Inverse final : public Operator {
 public:
  explicit Inverse(std::string_view op) : op_(op) {}

  std::string_view name() const override { return "Inverse"; }

  Tensor forward(Inputs in) override {
    const Tensor& a = in[0];
    Tensor y(kernels::solve(op_, a.array(), eye(a.size(-1), a.dtype()).array()), stack_lod(a));
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor y = adjoint(saved(0));
    return {-matmul(y, matmul(grad, y))};
  }

 private:
  std::string_view op_;
};

struct Cholesky final : Operator {
  std::string_view name() const override { return "Cholesky"; }

  Tensor forward(Inputs in) override {
    Tensor lower(kernels::cholesky("cholesky", in[0].array()), stack_lod(in[0]));
    save(lower);
    return lower;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor upper = adjoint(saved(0));
    const Tensor index = arange(upper.size(-1));
    const Tensor product = matmul(upper, grad);
    const Tensor mirrored = where(expand_dims(index, 1) >= index, product, adjoint(product));
    const Tensor half = perform<Solve>({upper, mirrored / 2});
    return {perform<Solve>({upper, adjoint(half)})};
  }
};

struct LogDet final : Operator {
  std::string_view name() const override { return "LogDet"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    return Tensor(kernels::log_determinant(in[0].array()), stack_lod(in[0]));
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor inverted = perform<Inverse>({saved(0)}, "the gradient of logdet");
    return {expand_dims(grad, {-2, -1}) * adjoint(inverted)};
  }
};

void check_system(const Shape& a, const Shape& b, bool holds_vectors) {
  const Shape sides = holds_vectors ? b.with_axis(-1, 1) : b;
  bool fits = sides.rank() >= 2 && sides[-2] == a[-1];
  for (int axis = -3; fits && axis >= -std::min(a.rank(), sides.rank()); --axis)
    fits = a[axis] == sides[axis] || a[axis] == 1 || sides[axis] == 1;
  if (!fits) {
    throw ShapeError(
        "solve: the matrix {0} and the right side {1} do not fit: that must be [{2}], or "
        "[..., {2}, k] with leading axes that broadcast",
        a, b, a[-1]);
  }
}

}  // namespace

Tensor detail::checked_square(std::string_view op, const Tensor& a) {
  require_floating(op, a);
  if (a.rank() < 2 || a.size(-1) != a.size(-2)) {
    throw ShapeError("{}: the matrix is {}; it must be square, as [n, n] or [..., n, n]", op,
                     a.shape());
  }
  return a;
}

Tensor solve(const Tensor& a, const Tensor& b) {
  const Inputs in = detail::promote_all("solve", {a, b});
  checked_square("solve", in[0]);
  const bool holds_vectors = b.rank() == 1 || b.shape() == a.shape().without_axis(-1);
  check_system(a.shape(), b.shape(), holds_vectors);
  if (holds_vectors) return squeeze(perform<Solve>({in[0], expand_dims(in[1], -1)}), -1);
  return perform<Solve>(in);
}

Tensor inverse(const Tensor& a) {
  return perform<Inverse>({checked_square("inverse", a)}, "inverse");
}

Tensor cholesky(const Tensor& a) { return perform<Cholesky>({checked_square("cholesky", a)}); }

Tensor logdet(const Tensor& a) { return perform<LogDet>({checked_square("logdet", a)}); }

detail::Entries detail::linalg_ops() {
  // A heavy diagonal keeps random matrices far from singular.
  static const auto regular = [](const Tensor& a) {
    return checked_square("sample", a) + 8 * eye(a.size(-1), a.dtype());
  };
  const auto samples = [](Tensor (*call)(const Tensor&)) {
    return std::vector<Sample>{{call, {{2, 3, 3}}}, {call, {{0, 3, 3}}}, {call, {{0, 0}}}};
  };
  const auto solved = [](const Tensor& a, const Tensor& b) { return solve(regular(a), b); };
  return {
      {"Cholesky", "da = y^-T @ s @ y^-1 / 2, where s mirrors the lower triangle of y^T @ g",
       samples([](const Tensor& a) { return cholesky(regular(a) + adjoint(regular(a))); })},
      {"Inverse", "da = -y^T @ g @ y^T",
       samples([](const Tensor& a) { return inverse(regular(a)); })},
      {"LogDet", "da = g * inverse(a)^T",
       samples([](const Tensor& a) { return logdet(regular(a)); })},
      {"Solve",
       "db = sum_to(solve(a^T, g), b), da = sum_to(-solve(a^T, g) @ y^T, a)",
       {{solved, {{2, 1, 3, 3}, {2, 3, 2}}},
        {solved, {{2, 3, 3}, {3}}},
        {solved, {{2, 3, 3}, {2, 3}}},
        {solved, {{3, 3}, {0, 3, 2}}}}},
  };
}

}  // namespace spool
