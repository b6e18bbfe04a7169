#include <spool/ops/eigen.h>

#include <cmath>

#include "support/fixtures.h"
#include "support/rows.h"

namespace {

Tensor positive_definite(const Tensor& root) {
  return matmul(root, transpose(root, -1, -2)) + eye(root.size(-1), root.dtype());
}

}  // namespace

TEST_CASE("solve, inverse, cholesky and logdet agree with PyTorch") {
  const auto check = [](const std::string& name, const Function& call) {
    INFO(name);
    nn::Module no_weights;
    agrees_with_pytorch(no_weights, load_fixture("linalg", name), call);
  };
  check("solve", [](const Inputs& in) { return solve(in[0], in[1]); });
  check("solve_vectors", [](const Inputs& in) { return solve(in[0], in[1]); });
  check("inverse", [](const Inputs& in) { return inverse(in[0]); });
  check("cholesky", [](const Inputs& in) { return cholesky(in[0]); });
  check("logdet", [](const Inputs& in) { return logdet(in[0]); });
}

TEST_CASE("large matrices are factored accurately, with the same bits on any threads") {
  CHECK(same_on_any_threads([] {
    const Tensor a = positive_definite(randn({2, 100, 100}, DType::f64));
    const Tensor b = randn({100, 3}, DType::f64);
    const Tensor lower = cholesky(a);
    CHECK(near(matmul(a, solve(a, b)), broadcast_to(b, {2, 100, 3}), 1e-10));
    CHECK(near(matmul(lower, transpose(lower, 1, 2)), a, 1e-12));
    CHECK(near(logdet(a), 2 * sum(log(einsum("bii->bi", {lower})), 1), 1e-12));
    return std::vector{lower, inverse(a)};
  }));
}

TEST_CASE("a singular matrix is refused, but not one that is only badly scaled") {
  const Tensor flat = tensor({{1, 2}, {2, 4}});
  CHECK(refuses<ValueError>([&] { inverse(flat); }, {"inverse", "[2, 2]", "singular", "column 1"}));
  CHECK(refuses<ValueError>([&] { solve(stack({eye(2), flat}), ones({2})); },
                            {"solve", "matrix [1] of [2, 2, 2]"}));
  CHECK(refuses<ValueError>([] { inverse(zeros({3, 3})); }, {"column 0"}));
  CHECK(refuses<ValueError>([] { inverse(reshape(arange(1, 10, 1, DType::f64), {3, 3}) / 10); },
                            {"singular"}));
  CHECK(near(inverse(tensor({{2e-30, 1}, {1e-30, 1}}, DType::f64)),
             tensor({{1e30, -1e30}, {-1, 2}}, DType::f64)));
  CHECK(any(isnan(inverse(tensor({{1, 2}, {NAN, 1}})))).item<bool>());
}

TEST_CASE("cholesky reads the lower triangle, and says where it is not positive definite") {
  CHECK(same(cholesky(tensor({{4, NAN}, {2, 10}})), tensor({{2, 0}, {1, 3}})));
  CHECK(refuses<ValueError>([] { cholesky(tensor({{1, 2, 0}, {2, 3, 0}, {0, 0, 1}})); },
                            {"cholesky", "[3, 3]", "not positive definite", "2 x 2", "ends in 3"}));
  CHECK(refuses<ValueError>([] { cholesky(tensor({{NAN, 0}, {0, 1}})); }, {"1 x 1", "nan"}));
}

TEST_CASE("logdet is the logarithm also of a determinant that is zero, negative or huge") {
  const Tensor flat = tensor({{1, 2}, {2, 4}}).set_requires_grad();
  CHECK(same(logdet(flat), tensor(-INFINITY)));
  CHECK(refuses<ValueError>([&] { logdet(flat).backward(); }, {"logdet", "singular"}));
  CHECK(same(logdet(tensor({{0, 1}, {1, 0}})), tensor(NAN)));
  CHECK(near(logdet(eye(40) * -1e10), tensor(400 * std::log(10))));
  CHECK(same(logdet(ones({0, 0})), tensor(0)));
}

TEST_CASE("a stack of matrices with a LoD is treated as its sequences") {
  const Tensor root = variable({4, 3, 3});
  const Tensor b = variable({3, 2});
  for (const auto op : {inverse, cholesky, logdet})
    keeps_sequences_apart([&](const Tensor& x) { return op(positive_definite(x)); }, root);
  keeps_sequences_apart([&](const Tensor& x) { return solve(x, b); }, root, {b});
  CHECK(inverse(with_lod(eye(2), Lod::from_lengths({{2}}))).lod().empty());
}

TEST_CASE("linear algebra refuses what is no system of equations") {
  CHECK(refuses<ShapeError>([] { inverse(ones({2, 3})); }, {"inverse", "[2, 3]", "square"}));
  CHECK(refuses<ShapeError>([] { solve(eye(2), ones({3})); }, {"solve", "[2, 2]", "[3]"}));
  CHECK(refuses<ShapeError>([] { solve(eye(2), tensor(1)); }, {"solve"}));
  CHECK(refuses<ShapeError>([] { solve(ones({2, 2, 2}), ones({3, 2, 1})); }, {"broadcast"}));
  CHECK(refuses<DTypeError>([] { logdet(eye(2, DType::i64)); }, {"logdet", "int64"}));
}

TEST_CASE("Eigen sees a tensor's own elements, through any strides") {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  CHECK(as_eigen<float>(x).data() == x.data<float>().data());
  CHECK(as_eigen<float>(transpose(x, 0, 1))(2, 0) == 3);
  CHECK(as_eigen<float>(broadcast_to(select(x, 0, 1), {4, 3}))(3, 1) == 5);
  CHECK(as_eigen<float>(select(x, 1, 2)).sum() == 9);
  as_mutable_eigen<float>(select(x, 1, 1))(1, 0) = 0;
  CHECK(same(x, tensor({{1, 2, 3}, {4, 0, 6}})));

  CHECK(refuses<DTypeError>([&] { as_eigen<double>(x); }, {"float32", "float64"}));
  CHECK(refuses<ShapeError>([&] { as_eigen<float>(ones({1, 2, 3})); }, {"[1, 2, 3]"}));
  CHECK(refuses<ValueError>([] { as_mutable_eigen<float>(broadcast_to(ones({1}), {2})); }));
}

TEST_CASE("a write through Eigen makes a saved value stale") {
  const Tensor x = variable({2, 2});
  const Tensor y = sum(x * x);
  const NoGrad off;
  as_mutable_eigen<double>(x)(0, 0) = 1;
  CHECK(refuses<TapeError>([&] { y.backward(); }, {"Mul"}));
}

TEST_CASE("a tensor can borrow an Eigen matrix, a block or a vector") {
  Eigen::MatrixXf m(2, 3);
  m << 1, 2, 3, 4, 5, 6;
  CHECK(same(borrow(m), tensor({{1, 2, 3}, {4, 5, 6}})));
  CHECK(same(borrow(m.rightCols(2).transpose()), tensor({{2, 5}, {3, 6}})));
  borrow(m.row(1)).assign(tensor({7, 8, 9}));
  CHECK(m(1, 2) == 9);
  CHECK(refuses<ValueError>([&] { borrow(std::as_const(m)).assign(0); }, {"const"}));
}

TEST_CASE("factorisations are right at every size, and the same on any threads") {
  on_every_instruction_set([] {
    for (const int64_t n : {1, 7, 8, 9, 17, 50}) {
      CAPTURE(n);
      const Tensor a = randn({3, n, n}, DType::f64);
      const Tensor b = randn({3, n, 2}, DType::f64);
      CHECK(near(matmul(a, solve(a, b)), b, 1e-9));
      const Tensor spd = matmul(a, transpose(a, 1, 2)) + eye(n, DType::f64);
      const Tensor root = cholesky(tril(spd));
      CHECK(near(matmul(root, transpose(root, 1, 2)), spd, 1e-12));
      CHECK(near(logdet(spd), 2 * sum(log(sum(root * eye(n, DType::f64), 2)), 1), 1e-10));
    }
  });
  CHECK(same_on_any_threads([] { return std::vector{inverse(randn({8, 96, 96}))}; }));
}

TEST_CASE("stacks of tiny products, and products with a vector, are right in every layout") {
  const auto by_definition = [](const Tensor& a, const Tensor& b) {
    return sum(expand_dims(a, -1) * expand_dims(b, -3), -2);
  };
  on_every_instruction_set([&] {
    for (const auto& [left, right] :
         std::vector<std::pair<Shape, Shape>>{{{50, 3, 3}, {50, 3, 3}},
                                              {{4, 5, 2, 8}, {4, 1, 8, 7}},
                                              {{1, 8}, {6, 8, 1}},
                                              {{1, 37}, {37, 19}},
                                              {{21, 5000}, {5000, 1}},
                                              {{1, 3}, {3, 1}}}) {
      for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
        for (const DType dtype : {DType::f32, DType::f64}) {
          CAPTURE(left, right, layout, dtype);
          const Tensor a = randn(left, dtype);
          const Tensor b = relaid(randn(right, dtype), layout);
          CHECK(near(matmul(a, b), by_definition(a, b)));
          CHECK(near(matmul(relaid(a, layout), b), by_definition(a, b)));
        }
      }
    }
  });
}
