// Triangular solves and Cholesky factors. By halves, nearly all of their work is products, and they
// need no instruction of their own: they stay on a device, and can be saved as C.
#include <spool/core/kernels/fast_paths/triangle.h>
#include <spool/core/kernels/host/linalg.h>
#include <spool/core/kernels/primitives/matmul.h>
#include <spool/ops/linalg/detail/matrices.h>
#include <spool/ops/shapes/triangles.h>

#include <limits>

namespace spool {
namespace {

using detail::adjoint;

struct Stretch {
  int64_t first, count;

  Stretch front() const { return {first, count / 2}; }
  Stretch back() const { return {first + count / 2, count - count / 2}; }
  Array rows(const Array& x) const { return x.slice(x.rank() - 2, first, count); }
  Array columns(const Array& x) const { return x.slice(x.rank() - 1, first, count); }
};

// Turns these rows of x from a right side into the solution.
void substitute(const Array& a, const Array& negated, const Array& x, Stretch all, bool upper) {
  if (all.count == 1)
    return kernels::update(all.rows(x), Formula::divide, all.columns(all.rows(a)));
  const Stretch known = upper ? all.back() : all.front(), open = upper ? all.front() : all.back();
  substitute(a, negated, x, known, upper);
  kernels::matmul_into(open.rows(x), known.columns(open.rows(negated)), known.rows(x), nullptr,
                       true);
  substitute(a, negated, x, open, upper);
}

// Turns these rows of a symmetric matrix, from the diagonal on, into those of its upper factor.
void factor_rows(const Array& u, Stretch all) {
  const auto from = [&](Stretch part) {
    return Stretch{part.first, u.shape()[-1] - part.first}.columns(u);
  };
  if (all.count == 1) {
    const Array root = kernels::map(Formula::sqrt, all.columns(all.rows(u)));
    return kernels::update(all.rows(from(all)), Formula::divide, root);
  }
  const Stretch known = all.front(), open = all.back();
  factor_rows(u, known);
  const Array shares = kernels::map(Formula::negate, open.columns(known.rows(u)));
  kernels::matmul_into(open.rows(from(open)), kernels::turned(shares), known.rows(from(open)),
                       nullptr, true);
  factor_rows(u, open);
}

class SolveTriangular final : public BroadcastOperator {
 public:
  explicit SolveTriangular(bool upper) : upper_(upper) {}

  std::string_view name() const override { return "SolveTriangular"; }

  Tensor forward(Inputs in) override {
    const Array& a = in[0].array();
    const Shape shape = broadcast_shapes(a.shape().with_size(-1, 1), in[1].shape());
    const Array values = kernels::pack(in[1].array().broadcast_to(shape));
    if (values.numel() > 0)
      substitute(a, kernels::map(Formula::negate, a), values, {0, shape[-2]}, upper_);
    Tensor x(values,
             shape.rank() > 2 ? detail::broadcast_lod("solve_triangular", in, shape) : Lod());
    save(in[0]);
    save(needs_grad(0) ? x : Tensor());
    return x;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor db = perform<SolveTriangular>({adjoint(saved(0)), grad}, !upper_);
    return {
        unbroadcast(0, [&] { return (upper_ ? triu : tril)(-matmul(db, adjoint(saved(1))), 0); }),
        unbroadcast(1, db)};
  }

 private:
  bool upper_;
};

// One for each matrix, as [..., 1, 1].
Tensor is_factored(const Tensor& lower) {
  return expand_dims(all(diagonal(lower.detach()) > 0, -1), {-2, -1});
}

class CholeskyFactor final : public Operator {
 public:
  explicit CholeskyFactor(bool refuses) : refuses_(refuses) {}

  std::string_view name() const override { return "Cholesky"; }

  Tensor forward(Inputs in) override {
    Tensor lower(
        refuses_ ? kernels::cholesky("cholesky", in[0].array()) : factor_or_spoil(in[0].array()),
        detail::stack_lod(in[0]));
    save(lower);
    return lower;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor upper = adjoint(saved(0));
    const Tensor index = arange(upper.size(-1));
    const Tensor product = matmul(upper, grad);
    const Tensor mirrored = where(expand_dims(index, 1) >= index, product, adjoint(product));
    const Tensor half = perform<SolveTriangular>({upper, mirrored / 2}, true);
    const Tensor whole = perform<SolveTriangular>({upper, adjoint(half)}, true);
    return {refuses_ ? whole : where(is_factored(upper), whole, 0)};
  }

 private:
  static Array factor_or_spoil(const Array& a) {
    Array upper = kernels::pack(kernels::turned(a));
    if (a.numel() == 0) return upper;
    factor_rows(upper, {0, a.shape()[-1]});
    const Tensor lower(kernels::triangle(kernels::turned(upper), 0, true));
    return where(is_factored(lower), lower, std::numeric_limits<double>::quiet_NaN()).array();
  }

  bool refuses_;
};

void require_regular(const Tensor& a, std::string_view message) {
  if (!detail::is_mapping) detail::refuse_any(equal(diagonal(a.detach()), 0), message);
}

}  // namespace

Tensor cholesky(const Tensor& a) {
  return perform<CholeskyFactor>({detail::checked_square("cholesky", a)}, true);
}

Cholesky try_cholesky(const Tensor& a) {
  const Tensor lower = perform<CholeskyFactor>({detail::checked_square("try_cholesky", a)}, false);
  return {lower, as_result(squeeze(is_factored(lower), {-2, -1}))};
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options) {
  return detail::solve_system("solve_triangular", a, b, b.rank() == 1, [&](const Inputs& in) {
    require_regular(in[0], "solve_triangular: the matrix is singular: it has a 0 on its diagonal");
    return perform<SolveTriangular>(in, options.upper);
  });
}

Tensor cholesky_solve(const Tensor& b, const Tensor& lower) {
  return detail::solve_system("cholesky_solve", lower, b, b.rank() == 1, [](const Inputs& in) {
    require_regular(in[0], "cholesky_solve: the factor is singular: it has a 0 on its diagonal");
    return perform<SolveTriangular>({adjoint(in[0]), perform<SolveTriangular>(in, false)}, true);
  });
}

detail::Entries detail::triangular_ops() {
  // A heavy diagonal keeps random matrices far from singular.
  static const auto regular = [](const Tensor& a) {
    return checked_square("sample", a) + 8 * eye(a.size(-1), a.dtype());
  };
  const auto factor = [](const Tensor& a) { return cholesky(regular(a) + adjoint(regular(a))); };
  const auto tried = [](const Tensor& a) {
    return try_cholesky(regular(a) + adjoint(regular(a))).lower;
  };
  const auto down = [](const Tensor& a, const Tensor& b) {
    return solve_triangular(regular(a), b);
  };
  const auto up = [](const Tensor& a, const Tensor& b) {
    return solve_triangular(regular(a), b, {.upper = true});
  };
  return {
      {"Cholesky",
       "da = y^-T @ s @ y^-1 / 2, where s mirrors the lower triangle of y^T @ g",
       {{factor, {{2, 3, 3}}}, {tried, {{2, 3, 3}}}, {factor, {{0, 3, 3}}}, {tried, {{0, 0}}}}},
      {"SolveTriangular",
       "db = sum_to(solve(a^T, g), b), da = sum_to(that triangle of -solve(a^T, g) @ y^T, a)",
       {{down, {{2, 1, 3, 3}, {2, 3, 2}}}, {up, {{5, 5}, {5}}}, {down, {{3, 3}, {0, 3, 2}}}}},
  };
}

}  // namespace spool
