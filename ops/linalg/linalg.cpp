#include <spool/core/kernels/host/linalg.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/linalg/detail/matrices.h>
#include <spool/ops/shapes/triangles.h>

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

}  // namespace

Tensor detail::checked_square(std::string_view op, const Tensor& a) {
  require_floating(op, a);
  if (a.rank() < 2 || a.size(-1) != a.size(-2)) {
    throw ShapeError("{}: the matrix is {}; it must be square, as [n, n] or [..., n, n]", op,
                     a.shape());
  }
  return a;
}

Tensor detail::solve_system(std::string_view op, const Tensor& a, const Tensor& b,
                            bool holds_vectors, FunctionRef<Tensor(const Inputs&)> solve) {
  const Inputs in = promote_all(op, {a, b});
  checked_square(op, in[0]);
  const Shape sides = holds_vectors ? b.shape().with_axis(-1, 1) : b.shape();
  bool fits = sides.rank() >= 2 && sides[-2] == a.size(-1);
  for (int axis = -3; fits && axis >= -std::min(a.rank(), sides.rank()); --axis)
    fits = a.size(axis) == sides[axis] || a.size(axis) == 1 || sides[axis] == 1;
  if (!fits) {
    throw ShapeError(
        "{3}: the matrix {0} and the right side {1} do not fit: that must be [{2}], or "
        "[..., {2}, k] with leading axes that broadcast",
        a.shape(), b.shape(), a.size(-1), op);
  }
  return holds_vectors ? squeeze(solve({in[0], expand_dims(in[1], -1)}), -1) : solve(in);
}

Tensor solve(const Tensor& a, const Tensor& b) {
  detail::require_defined("solve", a);
  detail::require_defined("solve", b);
  const bool holds_vectors =
      b.rank() == 1 || (a.rank() > 0 && b.shape() == a.shape().without_axis(-1));
  return detail::solve_system("solve", a, b, holds_vectors,
                              [](const Inputs& in) { return perform<Solve>(in); });
}

Tensor inverse(const Tensor& a) {
  return perform<Inverse>({checked_square("inverse", a)}, "inverse");
}

Tensor logdet(const Tensor& a) { return perform<LogDet>({checked_square("logdet", a)}); }

// A Taylor series of a / 2^s, which is then squared s times.
Tensor matrix_exp(const Tensor& a) {
  checked_square("matrix_exp", a);
  if (detail::has_16_bits(a))
    return detail::in_float32(a, [](const Tensor& x) { return matrix_exp(x); });
  if (a.numel() == 0) return clone(a);
  constexpr int most_halvings = 40;
  const UseDevice here(a.device());
  Tensor halvings = ceil(log2(clamp_min(max(sum(abs(a.detach()), -1, true), -2, true), 1)));
  halvings = detail::checked_where(!(halvings > most_halvings), halvings,
                                   "matrix_exp: the sizes in a row add up to more than 2^40");
  const Tensor x = a * pow(0.5, halvings), squared = matmul(x, x), one = eye(a.size(-1), a.dtype());
  Tensor y;
  for (int power = a.dtype() == DType::f64 ? 18 : 10; power >= 0; power -= 2) {
    const Tensor pair = one + x / (power + 1);
    y = y.defined() ? pair + matmul(squared, y) / ((power + 1) * (power + 2)) : pair;
  }
  // Where nothing may be read, each matrix sits out the rounds that it does not need.
  const bool reads = a.device().is_cpu() && !detail::interceptor() && !detail::listener();
  const int rounds = reads ? max(nan_to_num(halvings)).item<int>() : most_halvings;
  for (int round = 0; round < rounds; ++round) y = where(halvings > round, matmul(y, y), y);
  return y;
}

Tensor trace(const Tensor& a) {
  if (a.rank() < 2)
    throw ShapeError("trace: the tensor is {}; it must be a matrix, or a stack of them", a.shape());
  return sum(diagonal(a), -1);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  if (a.rank() != 1 || a.shape() != b.shape())
    throw ShapeError(
        "dot: the operands are {} and {}; they must be lists of one length. See matmul.", a.shape(),
        b.shape());
  return sum(a * b);
}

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
