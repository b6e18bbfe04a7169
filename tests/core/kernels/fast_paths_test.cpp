// The register tiles, the vector copies and the one-pass gradients, held against plain loops.
#include <cmath>
#include <random>

#include "support/testing.h"

namespace {

Tensor multiply_plainly(const Tensor& a, const Tensor& b) {
  const auto [m, k, n] = std::array{a.size(0), a.size(1), b.size(1)};
  const std::vector<double> as = a.to_vector<double>();
  const std::vector<double> bs = b.to_vector<double>();
  std::vector<double> sums(m * n);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t t = 0; t < k; ++t) {
      const double factor = as[i * k + t];
      const double* row = &bs[t * n];
      double* out = &sums[i * n];
      for (int64_t j = 0; j < n; ++j) out[j] += factor * row[j];
    }
  }
  return cast(from_vector(sums, {m, n}), a.dtype());
}

void check_product(int64_t m, int64_t k, int64_t n, std::mt19937& random) {
  const DType dtype = random() % 2 == 0 ? DType::f32 : DType::f64;
  const auto layout = [&] { return static_cast<Layout>(random() % 3); };
  const Tensor a = relaid(randn({m, k}, dtype), layout());
  const Tensor b = relaid(randn({k, n}, dtype), layout());
  const Tensor bias = randn({n}, dtype);
  INFO(m << " x " << k << " x " << n << " in " << dtype << ", strides " << Shape(a.strides())
         << " and " << Shape(b.strides()));
  const Tensor expected = multiply_plainly(a, b);
  const double tolerance = dtype == DType::f32 ? 1e-5 : 1e-13;
  on_every_instruction_set([&] {
    CHECK(near(matmul(a, b), expected, tolerance));
    CHECK(near(linear(a, transpose(b, 0, 1), bias), expected + bias, tolerance));
  });
}

}  // namespace

TEST_CASE("products match the plain loop at every edge of a register tile") {
  std::mt19937 random(1);
  for (int64_t rows = 1; rows <= 17; ++rows) {
    for (const int64_t columns : {1, 2, 7, 8, 9, 16, 23, 32, 47, 64, 65})
      check_product(rows, 1 + static_cast<int64_t>(random() % 9), columns, random);
  }
}

TEST_CASE("products match the plain loop across their blocks") {
  std::mt19937 random(2);
  for (int round = 0; round < 4; ++round) {
    check_product(67, 259, 66, random);
    check_product(13, 250, 290, random);
    check_product(1, 600, 70, random);
    check_product(70, 600, 1, random);
  }
}

TEST_CASE("a product of large matrices is right, and has the same bits on any threads") {
  const Tensor a = randn({1024, 1025});
  const Tensor b = randn({1025, 1026});
  const Tensor probe = randn({1026, 1});
  CHECK(near(matmul(matmul(a, b), probe), matmul(a, matmul(b, probe))));
  CHECK(same_on_any_threads([&] { return std::vector{matmul(a, b)}; }));
}

TEST_CASE("products have the same bits however the threads cut them") {
  on_every_instruction_set([] {
    CHECK(same_on_any_threads([] {
      const Tensor a = randn({101, 300});
      const Tensor b = randn({300, 147});
      const Tensor tall = randn({3000, 300});
      return std::vector{matmul(a, b), matmul(transpose(b, 0, 1), transpose(a, 0, 1)),
                         matmul(transpose(a, 0, 1), a), matmul(tall, select(a, 0, 0)),
                         matmul(select(tall, 1, 0), tall)};
    }));
  });
}

TEST_CASE("a few rows of a linear layer have the bits that they have in a large batch") {
  on_every_instruction_set([] {
    // Without vectors, BLAS does the large one.
    const bool has_vectors = instruction_set().starts_with("AVX") || instruction_set() == "NEON";
    for (const DType dtype : {DType::f32, DType::f64}) {
      for (const auto& [in, out] : {std::pair(64, 48), {301, 75}, {530, 131}}) {
        const Tensor x = randn({300, in}, dtype), w = randn({out, in}, dtype),
                     b = randn({out}, dtype);
        const Tensor all = linear(x, w, b);
        for (const int rows : {2, 7, 16, 21, 33}) {
          const Tensor few = linear(x[Slice{0, rows}], w, b), wanted = all[Slice{0, rows}];
          CHECK((has_vectors ? same(few, wanted) : near(few, wanted, 1e-3)));
        }
      }
    }
  });
}

TEST_CASE("a product with a vector never shows what its memory held before") {
  for (int round = 0; round < 3; ++round) {
    full({5, 1}, NAN);
    CHECK(same(matmul(ones({5, 4}), ones({4, 1})), full({5, 1}, 4)));
  }
}

TEST_CASE("a transposing copy moves every element, of every width") {
  for (const DType dtype : {DType::f32, DType::i64, DType::i32}) {
    for (const auto& [rows, columns] : std::vector<std::pair<int64_t, int64_t>>{
             {2, 2}, {3, 40}, {4, 4}, {5, 7}, {9, 8}, {17, 31}, {33, 16}, {19, 261}}) {
      const Tensor x = cast(reshape(arange(rows * columns), {rows, columns}), dtype);
      std::vector<int64_t> turned(rows * columns);
      for (int64_t i = 0; i < rows * columns; ++i) turned[i] = i % rows * columns + i / rows;
      on_every_instruction_set(
          [&] { CHECK(contiguous(transpose(x, 0, 1)).to_vector<int64_t>() == turned); });
    }
  }
}

TEST_CASE("both gradients of a product in one pass equal those taken one at a time") {
  for (const auto& [left, right] : std::vector<std::pair<Shape, Shape>>{
           {{130, 37}, {130, 1}},
           {{70, 1}, {1, 1030}},
           {{600, 130}, {130}},
           {{700, 8}, {8}},
           {{3, 9001}, {3, 1}},
           {{9, 5, 11, 10}, {5, 1, 1}},
           {{20, 1, 40}, {1, 30, 40}},
           {{5, 1, 19, 1, 4}, {6, 1, 21, 4}},
           {{5, 1, 19, 1, 7}, {6, 1, 21, 7}},
           {{5, 1, 19, 1, 8}, {6, 1, 21, 8}},
           {{5, 1, 19, 1, 12}, {6, 1, 21, 12}},
           {{9, 1, 19, 1, 19}, {9, 1, 21, 19}},
       }) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      INFO(left << " with " << right << " in " << dtype);
      const Tensor a = variable(left, dtype);
      const Tensor b = variable(right, dtype);
      const Tensor seed = randn(broadcast_shapes(left, right), dtype);
      const std::array expected = {sum_to(seed * b, left), sum_to(seed * a, right)};
      on_every_instruction_set([&] {
        // The second is given a gradient that it may overwrite.
        for (const Tensor& y : {a * b, -(-(b * a))}) {
          const std::vector<Tensor> grads = grad(y, {a, b}, {.seed = seed});
          for (const size_t i : {0, 1})
            CHECK(near(grads[i], expected[i], dtype == DType::f32 ? 1e-5 : 1e-13));
        }
      });
    }
  }
}

TEST_CASE("a product's one-pass gradients keep long sums accurate, on any threads") {
  const Tensor scale = ones({16}).set_requires_grad();
  const Tensor x = ones({1 << 16, 16}).set_requires_grad();
  CHECK(near(grad(x * scale, {x, scale}, {.seed = full(x.shape(), 0.1)})[1],
             full({16}, 0.1F * (1 << 16))));
  CHECK(same_on_any_threads([] {
    const Inputs in = {variable({500, 1}, DType::f32), variable({700}, DType::f32)};
    return grad(in[0] * in[1], in, {.seed = randn({500, 700})});
  }));
}

TEST_CASE("gelu and its gradient in float32 match float64 over all their range") {
  const Tensor far = tensor({-1e30, -100.0, -12.5, 12.5, 100.0, 1e30}, DType::f64);
  const Tensor points = concat({cast(arange(-1300, 1300), DType::f64) / 128, far});
  const auto values_and_slopes = [&](DType dtype) {
    const Tensor x = cast(points, dtype).detach().set_requires_grad();
    return std::array{cast(gelu(x) / maximum(abs(x), 1), DType::f64),
                      cast(grad(sum(gelu(x)), {x})[0], DType::f64)};
  };
  on_every_instruction_set([&] {
    const auto expected = values_and_slopes(DType::f64);
    const auto actual = values_and_slopes(DType::f32);
    for (const size_t i : {0, 1}) CHECK(near(actual[i], expected[i], 3e-7));
    CHECK(isnan(gelu(full({}, NAN))).item<bool>());
  });
}
