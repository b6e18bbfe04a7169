#include <cmath>

#include "support/fixtures.h"
#include "support/rows.h"

namespace {

Tensor with_channels_last(const Tensor& images) {
  return permute(contiguous(permute(images, {0, 2, 3, 1})), {0, 3, 1, 2});
}

}  // namespace

TEST_CASE("the pooling layers agree with PyTorch") {
  const auto check = [](const std::string& name, nn::Layer&& layer) {
    INFO(name);
    agrees_with_pytorch(std::move(layer), load_fixture("convolution", name));
  };
  check("max1d", nn::MaxPool1d(3, {.stride = 2, .padding = 1}));
  check("max2d", nn::MaxPool2d({3, 2}, {.stride = {2, 1}, .padding = {1, 0}}));
  check("max2d_ceil", nn::MaxPool2d(2, {.padding = {1, 0}, .ceil_mode = true}));
  check("avg1d", nn::AvgPool1d(3, {.ceil_mode = true}));
  check("avg2d", nn::AvgPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true}));
  check("adaptive1d", nn::AdaptiveAvgPool1d(3));
  check("adaptive2d", nn::AdaptiveAvgPool2d({3, 4}));
  check("adaptive_to_one", nn::AdaptiveAvgPool2d(1));
  check("global1d", nn::GlobalAvgPool1d());
  check("global2d", nn::GlobalAvgPool2d());
}

TEST_CASE("pooling keeps a channels-last layout, and gives the same values in it") {
  on_every_instruction_set([] {
    for (const auto pool : {max_pool2d, avg_pool2d}) {
      for (const DType dtype : {DType::f32, DType::f64}) {
        const Tensor x = round(randn({2, 19, 6, 5}, dtype)).set_requires_grad();  // many ties
        const Tensor planar = pool(x, 3, {.stride = 2, .padding = 1});
        const Tensor last = pool(with_channels_last(x), 3, {.stride = 2, .padding = 1});
        CHECK(planar.is_contiguous());
        CHECK(last.strides()[1] == 1);
        CHECK(same(last, planar));
        const Tensor seed = randn_like(planar);
        CHECK(same(grad(last, {x}, {.seed = seed})[0], grad(planar, {x}, {.seed = seed})[0]));
      }
    }
  });
}

TEST_CASE("windows that lie edge to edge pool as a reduction does, with or without a remainder") {
  for (const int64_t side : {2, 3}) {
    for (const Shape& shape : {Shape{2, 19, 6, 6}, Shape{2, 8, 7, 6}, Shape{1, 3, 6, 7}}) {
      const Tensor x = variable(shape, DType::f32);
      const Tensor covered = slice(slice(x, 2, 0, 6), 3, 0, 6);
      const Tensor windows = reshape(covered, {shape[0], shape[1], 6 / side, side, 6 / side, side});
      const Tensor expected = max(windows, {3, 5}) + 2 * mean(windows, {3, 5});
      const Tensor seed = randn_like(expected);
      const Tensor slopes = grad(expected, {x}, {.seed = seed})[0];
      on_every_instruction_set([&] {
        for (const bool planar : {true, false}) {
          const Tensor images = planar ? x : with_channels_last(x);
          const Tensor y = max_pool2d(images, side) + 2 * avg_pool2d(images, side);
          CHECK(near(y, expected));
          CHECK(near(grad(y, {x}, {.seed = seed})[0], slopes));
        }
      });
    }
  }
}

TEST_CASE("max pooling gives its gradient to the first of equals, and never to the padding") {
  const Tensor x = tensor({{{1, 5}, {5, 5}}, {{-INFINITY, -INFINITY}, {-INFINITY, -INFINITY}}})
                       .set_requires_grad();
  const Tensor y = max_pool2d(x, 4, {.padding = 1});
  CHECK(same(y, tensor({{{5}}, {{-INFINITY}}})));
  CHECK(same(grad(sum(y), {x})[0], tensor({{{0, 1}, {0, 0}}, {{1, 0}, {0, 0}}})));
}

TEST_CASE("max pooling passes a NaN on from every position") {
  on_every_instruction_set([] {
    for (int64_t position = 0; position < 4; ++position) {
      const Tensor x = randn({1, 17, 2, 2});
      select(flatten(x, 2), 2, position).assign(NAN);
      CHECK(all(isnan(max_pool2d(x, 2))).item<bool>());
      CHECK(all(isnan(max_pool2d(with_channels_last(x), 2))).item<bool>());
    }
  });
}

TEST_CASE("a long average stays accurate in float32") {
  CHECK(near(avg_pool1d(full({1, 200000}, 0.1), 100000), full({1, 2}, 0.1), 1e-6));
}

TEST_CASE("pooling gives the same bits on any number of threads") {
  CHECK(same_on_any_threads([] {
    const Tensor x = variable({12, 8, 40, 40}, DType::f32);
    const Tensor y =
        max_pool2d(with_channels_last(x), 3, {.stride = 1}) + avg_pool2d(x, 3, {.stride = 1});
    return std::vector{y, grad(y, {x}, {.seed = randn_like(y)})[0]};
  }));
}

TEST_CASE("pooling treats a LoD batch as its sequences") {
  for (const Tensor& x : {variable({4, 2, 4, 5}), variable({4, 4, 5})}) {
    keeps_sequences_apart([](const Tensor& rows) { return max_pool2d(rows, 2); }, x);
    keeps_sequences_apart([](const Tensor& rows) { return avg_pool2d(rows, 2); }, x);
    keeps_sequences_apart([](const Tensor& rows) { return adaptive_avg_pool2d(rows, 3); }, x);
    keeps_sequences_apart(global_avg_pool2d, x);
  }
  for (const Tensor& x : {variable({4, 2, 5}), variable({4, 5})}) {
    keeps_sequences_apart([](const Tensor& rows) { return max_pool1d(rows, 2); }, x);
    keeps_sequences_apart([](const Tensor& rows) { return avg_pool1d(rows, 2); }, x);
    keeps_sequences_apart([](const Tensor& rows) { return adaptive_avg_pool1d(rows, 3); }, x);
    keeps_sequences_apart(global_avg_pool1d, x);
  }
}

TEST_CASE("pooling names what does not fit") {
  const Tensor x = ones({1, 2, 3, 3});
  CHECK(refuses<ShapeError>([&] { max_pool2d(x, {2, 4}); },
                            {"max_pool2d", "larger than the input [1, 2, 3, 3]", "spans 4"}));
  CHECK(refuses<ShapeError>([&] { avg_pool1d(x, 2); }, {"avg_pool1d", "[1, 2, 3, 3]", "length"}));
  CHECK(refuses<ShapeError>([] { global_avg_pool2d(ones({2, 0, 3})); }, {"0 elements"}));
  CHECK(refuses<ValueError>([&] { max_pool2d(x, 0); }, {"kernel size is 0"}));
  CHECK(refuses<ValueError>([&] { max_pool2d(x, 2, {.stride = 0}); }, {"stride is 0"}));
  CHECK(refuses<ValueError>([&] { avg_pool2d(x, 3, {.padding = 2}); }, {"padding is 2", "half"}));
  CHECK(refuses<ValueError>([&] { adaptive_avg_pool2d(x, -1); }, {"size is -1"}));
  CHECK(refuses([&] { adaptive_avg_pool2d(x, 2000000000); }));
  CHECK(refuses<DTypeError>([&] { max_pool2d(cast(x, DType::u8), 2); }, {"uint8"}));
}
