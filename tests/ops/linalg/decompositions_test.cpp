#include "support/testing.h"

namespace {

Tensor turned(const Tensor& a) { return transpose(a, -1, -2); }

bool is_orthonormal(const Tensor& columns) {
  return near(matmul(turned(columns), columns), eye(columns.size(-1), DType::f64), 1e-12);
}

// Matrices of one shape that are hard in different ways.
std::vector<std::pair<std::string, Tensor>> hard_matrices(int64_t rows, int64_t columns) {
  const Tensor plain = randn({rows, columns}, DType::f64);
  const Tensor grades = pow(10.0, -14 * rand({columns}, DType::f64));
  const Tensor band = triu(tril(plain, 1)) * (rand({rows, columns}) > 0.3);
  return {{"random", plain},
          {"of rank 2", matmul(randn({rows, 2}, DType::f64), randn({2, columns}, DType::f64))},
          {"constant", ones_like(plain)},
          {"zero", zeros_like(plain)},
          {"graded", plain * grades},
          {"graded past underflow", plain * pow(grades, 22)},
          {"huge", plain * 1e300},
          {"tiny", plain * 1e-300},
          {"bidiagonal with zeros", band},
          {"of equal singular values", triu(tril(ones_like(plain)))}};
}

void for_each_hard_matrix(FunctionRef<void(const Tensor&)> check) {
  for (const auto& [rows, columns] :
       {std::pair{1, 1}, {2, 2}, {1, 5}, {6, 1}, {3, 3}, {9, 17}, {40, 7}, {33, 33}, {70, 66}}) {
    for (const auto& [kind, a] : hard_matrices(rows, columns)) {
      CAPTURE(kind, rows, columns);
      check(a);
    }
  }
}

bool ascends(const Tensor& values) { return std::ranges::is_sorted(values.to_vector<double>()); }

}  // namespace

TEST_CASE("svd gives orthonormal factors and ordered values, also of hard matrices") {
  for_each_hard_matrix([](const Tensor& a) {
    const auto [u, s, vh] = svd(a);
    CHECK(near(matmul(u * s, vh), a, 1e-12));
    CHECK(is_orthonormal(u));
    CHECK(is_orthonormal(turned(vh)));
    CHECK((ascends(-s) && min(s).item<double>() >= 0));
  });
}

TEST_CASE("qr gives an orthonormal and a triangular factor, also of hard matrices") {
  for_each_hard_matrix([](const Tensor& a) {
    const auto [q, r] = qr(a);
    CHECK(near(matmul(q, r), a, 1e-12));
    CHECK(is_orthonormal(q));
    CHECK(near(r, triu(r), 0));
  });
}

TEST_CASE("eigh gives orthonormal vectors and ordered values, also of hard matrices") {
  for_each_hard_matrix([](const Tensor& a) {
    if (a.size(0) != a.size(1)) return;
    const Tensor symmetric = a + turned(a);
    const auto [values, vectors] = eigh(tril(symmetric));
    CHECK(near(matmul(vectors * values, turned(vectors)), symmetric, 1e-12));
    CHECK(is_orthonormal(vectors));
    CHECK(ascends(values));
  });
}

TEST_CASE("decompositions have the same bits on any threads") {
  CHECK(same_on_any_threads([] {
    const Tensor a = randn({6, 40, 40});
    return std::vector{svd(a).u, qr(a).q, eigh(a).vectors};
  }));
}
