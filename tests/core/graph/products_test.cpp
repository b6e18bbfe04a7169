// Products that take in the maps after them.
#include "support/testing.h"

namespace {

// Recorded and replayed, it has the bits of the eager function, in so many kernels.
void check_finished(FunctionRef<Tensor(const Tensor&)> f, const Shape& shape,
                    const std::string& kernel) {
  const NoGrad no_grad;
  const auto compiled = compile([&](const Tensor& x) {
    ones({100'000});  // nothing is fused across the first large step, so that is a dead one
    return f(x);
  });
  for (int call = 0; call < 5; ++call) {
    const Tensor x = randn(shape);
    INFO(compiled.summary());
    CHECK(same(compiled(x), f(x)));
  }
  CHECK(compiled.stats().replays == 4);
  CHECK(contains(compiled.summary(), "= " + kernel + " of"));
}

}  // namespace

TEST_CASE("a matrix product takes in the maps that only it feeds") {
  const auto [rows, in, out] =
      GENERATE(std::array<int64_t, 3>{1, 70, 40}, std::array<int64_t, 3>{7, 3, 33},
               std::array<int64_t, 3>{130, 300, 200}, std::array<int64_t, 3>{20, 600, 520});
  nn::Linear layer(in, out);
  const Tensor gain = randn({out});
  const Tensor other = randn({rows, out});
  check_finished([&](const Tensor& x) { return leaky_relu(other - layer(x) * gain, 0.1); },
                 {rows, in}, "Matmul+multiply+subtract+leaky_relu");
}

TEST_CASE("so does a stack of products, of any size") {
  const int64_t side = GENERATE(3, 40);
  const Tensor w = randn({6, side, side});
  check_finished([&](const Tensor& x) { return tanh(matmul(x, w) / 2); }, {6, side, side},
                 "Matmul+divide+tanh");
}

TEST_CASE("a convolution takes in its batch norm and its activation") {
  const auto [in, kernel, stride, groups, side] =
      GENERATE(std::array<int64_t, 5>{3, 5, 2, 1, 30}, std::array<int64_t, 5>{16, 3, 1, 1, 16},
               std::array<int64_t, 5>{200, 3, 1, 1, 4}, std::array<int64_t, 5>{8, 3, 1, 2, 9},
               std::array<int64_t, 5>{80, 3, 1, 80, 9});
  nn::Sequential net(nn::Conv2d(in, 80, kernel, {.stride = stride, .padding = 1, .groups = groups}),
                     nn::BatchNorm2d(80), nn::ReLU());
  net(randn({4, in, side, side}));
  net.eval();
  check_finished(std::ref(net), {3, in, side, side}, "Convolution+subtract+multiply+add+relu");
}

TEST_CASE("a product whose factor is overwritten before its map keeps the old factor") {
  Tensor w = randn({40, 40});
  const Tensor x = randn({30, 40});
  const auto f = compile([&] {
    const Tensor y = matmul(x, w);
    w *= 2;
    return relu(y);
  });
  for (int call = 0; call < 4; ++call) {
    const Tensor expected = relu(matmul(x, w));
    CHECK(same(f(), expected));
  }
}

TEST_CASE("a program keeps no copy of its weights, and sees any change to them") {
  const NoGrad no_grad;
  nn::Sequential net(nn::Conv2d(16, 16, 3), nn::Conv2d(16, 16, 2), nn::Flatten(),
                     nn::Linear(16 * 81, 256));
  const Tensor x = randn({4, 16, 12, 12});
  const int64_t weights = int64_t{16} * 81 * 256 * 4;
  const int64_t before = live_bytes();
  {
    const auto compiled = compile(net);
    const auto agrees = [&] { return same(compiled(x), net(x)); };
    for (int call = 0; call < 4; ++call) {
      CHECK(agrees());
      compiled(slice(x, 0, 0, 3));
    }
    CHECK(live_bytes() - before < weights / 8);

    for (Tensor parameter : net.parameters()) {
      parameter *= -2;
      CHECK(agrees());
      const std::span<float> elements = parameter.mutable_data<float>();
      CHECK(agrees());
      elements[0] += 1;
      CHECK(agrees());
    }
  }
  CHECK(live_bytes() - before < weights / 8);
}
