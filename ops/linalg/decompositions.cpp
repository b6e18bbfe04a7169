#include <spool/core/kernels/host/linalg.h>
#include <spool/ops/linalg/detail/matrices.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/triangles.h>

namespace spool {
namespace {

using detail::adjoint;

Tensor as_row(const Tensor& values) { return expand_dims(values, -2); }
Tensor as_column(const Tensor& values) { return expand_dims(values, -1); }
Tensor skew_of(const Tensor& a) { return a - adjoint(a); }

// 0 / 0 is 0 here, so that equal values do no harm while their vectors go unused.
Tensor over_gaps(const Tensor& a, const Tensor& gaps) {
  return a / where(equal(a, 0) & equal(gaps, 0), 1, gaps);
}

Tensor with_diagonal(const Tensor& a, const Tensor& values) {
  const Tensor index = arange(values.size(-1));
  return where(equal(as_column(index), index), as_row(values), a);
}

// Saves and returns the factors that a kernel gives.
template <auto Kernel>
struct Factors : MultiOperator {
  std::vector<Tensor> forward(Inputs in) final {
    std::vector<Tensor> factors;
    for (const Array& factor : Kernel(in[0].array()))
      save(factors.emplace_back(factor, detail::stack_lod(in[0])));
    return factors;
  }
};

struct EighFactors final : Factors<kernels::eigenvalues> {
  std::string_view name() const override { return "Eigh"; }

  Gradients backward(Inputs grads) override {
    const Tensor values = saved(0);
    const Tensor v = saved(1);
    const Tensor turn =
        over_gaps(skew_of(matmul(adjoint(v), grads[1])), 2 * (as_row(values) - as_column(values)));
    return {matmul(v, matmul(with_diagonal(turn, grads[0]), adjoint(v)))};
  }
};

struct SvdFactors final : Factors<kernels::singular_values> {
  std::string_view name() const override { return "Svd"; }

  Gradients backward(Inputs grads) override {
    const Tensor u = saved(0);
    const Tensor row = as_row(saved(1));
    const Tensor column = as_column(saved(1));
    const Tensor vh = saved(2);
    const Tensor left = matmul(adjoint(u), grads[0]);
    const Tensor right = matmul(grads[2], adjoint(vh));
    const Tensor turn =
        over_gaps(skew_of(left) * row - column * skew_of(right), (row - column) * (row + column));
    const Tensor core = with_diagonal(turn, grads[1]);
    // The longer vectors may also leave the space that they span.
    if (u.size(-2) > vh.size(-1))
      return {matmul(matmul(u, core) + over_gaps(grads[0] - matmul(u, left), row), vh)};
    if (u.size(-2) < vh.size(-1))
      return {matmul(u, matmul(core, vh) + over_gaps(grads[2] - matmul(right, vh), column))};
    return {matmul(u, matmul(core, vh))};
  }
};

struct QrFactors final : Factors<kernels::orthogonalize> {
  std::string_view name() const override { return "Qr"; }

  // A wide matrix is a square one, and further columns that are q times r's.
  Gradients backward(Inputs grads) override {
    const Tensor q = saved(0);
    const int64_t k = q.size(-1);
    const int64_t further = grads[1].size(-1) - k;
    if (further == 0) return {of_square_r(q, saved(1), grads[0], grads[1])};
    const std::vector<Tensor> r = split(saved(1), {k, further}, -1);
    const std::vector<Tensor> dr = split(grads[1], {k, further}, -1);
    const Tensor dq = grads[0] + matmul(q, matmul(r[1], adjoint(dr[1])));
    return {concat({of_square_r(q, r[0], dq, dr[0]), matmul(q, dr[1])}, -1)};
  }

  static Tensor of_square_r(const Tensor& q, const Tensor& r, const Tensor& dq, const Tensor& dr) {
    const Tensor m = matmul(r, adjoint(dr)) - matmul(adjoint(dq), q);
    return adjoint(solve(r, adjoint(dq + matmul(q, tril(m) + adjoint(tril(m, -1))))));
  }
};

Tensor checked_matrices(std::string_view op, const Tensor& a) {
  detail::require_floating(op, a);
  if (a.rank() < 2) throw ShapeError("{}: the tensor is {}, not [..., m, n]", op, a.shape());
  return a;
}

// For samples: equal values have no finite gradient, and are common among whole numbers.
Tensor off_the_grid(const Tensor& a) {
  return a +
         reshape(cast(sin(square(arange(a.numel(), DType::f32)) + 1), a.dtype()), a.shape()) / 4;
}

}  // namespace

Eigh eigh(const Tensor& a) {
  const Inputs factors = perform<EighFactors>({detail::checked_square("eigh", a)});
  return {factors[0], factors[1]};
}

Svd svd(const Tensor& a) {
  const Inputs factors = perform<SvdFactors>({checked_matrices("svd", a)});
  return {factors[0], factors[1], factors[2]};
}

Qr qr(const Tensor& a) {
  const Inputs factors = perform<QrFactors>({checked_matrices("qr", a)});
  return {factors[0], factors[1]};
}

detail::Entries detail::decomposition_ops() {
  // Each uses all the factors, in a way that their signs do not change.
  const auto spectral = [](const Tensor& a) {
    const auto [values, vectors] = eigh(off_the_grid(a) + adjoint(off_the_grid(a)));
    return matmul(vectors * as_row(sin(values)), adjoint(vectors));
  };
  const auto samples = [](Tensor (*call)(const Tensor&)) {
    return std::vector<Sample>{{call, {{2, 4, 2}}},
                               {call, {{2, 4}}},
                               {call, {{2, 2}}},
                               {call, {{0, 3, 2}}},
                               {call, {{3, 0}}}};
  };
  return {
      {"Eigh",
       "da = v @ (diag(dvalues) + skew(v^T @ dv) / the gaps between values) @ v^T",
       {{spectral, {{2, 3, 3}}}, {spectral, {{0, 3, 3}}}, {spectral, {{0, 0}}}}},
      {"Qr", "da = (dq + q @ s) @ r^-T, where s mirrors the lower triangle of r @ dr^T - dq^T @ q",
       samples([](const Tensor& a) {
         const auto [q, r] = qr(off_the_grid(a));
         return matmul(q * q, r * r);
       })},
      {"Svd", "da = u @ (diag(ds) + the turns of u and v / the gaps between values) @ vh",
       samples([](const Tensor& a) {
         const auto [u, s, vh] = svd(off_the_grid(a));
         return matmul(u * as_row(sin(s)), vh);
       })},
  };
}

}  // namespace spool
