#include <cmath>
#include <random>

#include "support/fixtures.h"
#include "support/rows.h"

namespace {

// A convolution from its definition: one product for each group and tap.
Tensor convolve_by_taps(const Tensor& x, const Tensor& w, const Tensor& b, Conv2dOptions options) {
  const auto& [stride, padding, dilation, groups] = options;
  const Tensor padded =
      pad(pad(x, 2, padding.height, padding.height), 3, padding.width, padding.width);
  const auto taps = [&](const Tensor& images, int axis, int64_t tap, int64_t gap, int64_t step) {
    return slice(images, axis, tap * gap, images.size(axis) - (w.size(axis) - 1 - tap) * gap, step);
  };
  const Tensor grouped = reshape(w, {groups, -1, w.size(1), w.size(2), w.size(3)});
  Tensor y = reshape(b, {-1, 1, 1});
  for (int64_t i = 0; i < w.size(2); ++i) {
    for (int64_t j = 0; j < w.size(3); ++j) {
      const Tensor seen = taps(taps(padded, 2, i, dilation.height, stride.height), 3, j,
                               dilation.width, stride.width);
      const Tensor product = matmul(select(select(grouped, 4, j), 3, i),
                                    reshape(seen, {x.size(0), groups, w.size(1), -1}));
      y = y + reshape(product, seen.shape().with_size(1, -1));
    }
  }
  return y;
}

void matches_the_definition(const Shape& input, const Shape& weight, Conv2dOptions options) {
  INFO(fmt::format("{} {}, stride {}, padding {}, dilation {}", input, weight, options.stride,
                   options.padding, options.dilation));
  const Inputs in = {variable(input), variable(weight), variable({weight[0]})};
  const Tensor expected = convolve_by_taps(in[0], in[1], in[2], options);
  const Tensor seed = randn_like(expected);
  const std::vector<Tensor> expected_grads = grad(expected, in, {.seed = seed});
  on_every_instruction_set([&] {
    for (const DType dtype : {DType::f64, DType::f32}) {
      const double tolerance = dtype == DType::f64 ? 1e-11 : 2e-5;
      const Tensor y = conv2d(cast(in[0], dtype), cast(in[1], dtype), cast(in[2], dtype), options);
      CHECK(near(cast(y, DType::f64), expected, tolerance));
      const std::vector<Tensor> grads = grad(y, in, {.seed = cast(seed, dtype)});
      for (size_t i = 0; i < 3; ++i) CHECK(near(grads[i], expected_grads[i], tolerance));
    }
  });
}

}  // namespace

TEST_CASE("the convolution layers agree with PyTorch") {
  const auto check = [](const std::string& name, nn::Layer&& layer) {
    INFO(name);
    agrees_with_pytorch(std::move(layer), load_fixture("convolution", name));
  };
  check("conv1d", nn::Conv1d(4, 2, 3, Conv1dOptions{2, 2, 2, 2}));
  check("conv1d_unbatched", nn::Conv1d(2, 3, 2, {.bias = false}));
  check("conv2d", nn::Conv2d(2, 3, {3, 2}, Conv2dOptions{.stride = {2, 1}, .padding = {1, 2}}));
  check("conv2d_depthwise", nn::Conv2d(3, 3, 2, {.dilation = {2, 1}, .groups = 3, .bias = false}));
  check("transposed",
        nn::ConvTranspose2d(4, 2, 3,
                            {.stride = 2, .padding = 1, .output_padding = {1, 0}, .groups = 2}));
  check("transposed_dilated",
        nn::ConvTranspose2d(2, 1, 2, ConvTranspose2dOptions{.output_padding = 2, .dilation = 3}));
}

TEST_CASE("conv2d matches its definition for any stride, padding, dilation and groups") {
  std::mt19937 random(5);
  const auto pick = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (int round = 0; round < 40; ++round) {
    const Conv2dOptions options = {
        {pick(1, 4), pick(1, 4)}, {pick(0, 4), pick(0, 2)}, {pick(1, 3), pick(1, 4)}, pick(1, 3)};
    const int64_t share = pick(1, 3);
    const Shape weight = {options.groups * pick(1, 3), share, pick(1, 4), pick(1, 3)};
    const auto side = [&](int64_t kernel, int64_t dilation, int64_t padding) {
      return std::max<int64_t>((kernel - 1) * dilation - 2 * padding, 0) + pick(1, 6);
    };
    matches_the_definition({pick(1, 2), options.groups * share,
                            side(weight[2], options.dilation.height, options.padding.height),
                            side(weight[3], options.dilation.width, options.padding.width)},
                           weight, options);
  }
}

TEST_CASE("conv2d matches its definition across the edges of its blocks") {
  matches_the_definition({2, 31, 10, 11}, {75, 31, 3, 3}, {.padding = 1});
  matches_the_definition({2, 128, 3, 4}, {6, 64, 3, 3}, {.padding = 1, .groups = 2});
  matches_the_definition({1, 128, 5, 3}, {128, 1, 3, 3}, {.padding = 1, .groups = 128});
  matches_the_definition({1, 101, 4, 4}, {9, 101, 3, 3}, {});
  matches_the_definition({3, 2, 25, 24}, {34, 1, 2, 2}, {.groups = 2});
  matches_the_definition({2, 70, 21, 21}, {70, 1, 2, 2}, {.stride = {1, 2}, .groups = 70});
}

TEST_CASE("3x3 convolutions of many channels match the definition at any padding") {
  matches_the_definition({2, 16, 8, 8}, {16, 16, 3, 3}, {.padding = 1});
  matches_the_definition({3, 17, 11, 14}, {23, 17, 3, 3}, {});
  matches_the_definition({5, 33, 3, 9}, {16, 33, 3, 3}, {.padding = {3, 2}});
  matches_the_definition({2, 16, 20, 19}, {70, 16, 3, 3}, {.padding = {0, 1}});
  matches_the_definition({2, 12, 9, 8}, {15, 12, 3, 3}, {.padding = 1});
}

TEST_CASE("a depthwise convolution matches the definition, also where a window is all padding") {
  for (const int64_t channels : {2, 13, 37, 72}) {
    matches_the_definition({2, channels, 5, 6}, {channels, 1, 3, 2},
                           {.stride = {2, 1}, .padding = {4, 3}, .groups = channels});
    matches_the_definition(
        {1, channels, 2, 7}, {channels, 1, 3, 3},
        {.stride = {1, 3}, .padding = {5, 2}, .dilation = {3, 2}, .groups = channels});
  }
}

TEST_CASE("3x3 convolutions of many channels keep infinities, and let nothing through a mask") {
  Tensor x = ones({1, 16, 16, 16});
  select(select(select(x, 3, 7), 2, 7), 1, 0).assign(INFINITY);
  const Tensor w = ones({16, 16, 3, 3}).set_requires_grad();
  const Tensor y = conv2d(x, w);
  for (const Tensor& result : {y, conv_transpose2d(x, w), grad(sum(y), {w})[0]}) {
    CHECK(sum(isinf(result)).item<int>() == 16 * 9);
    CHECK_FALSE(any(isnan(result)).item<bool>());
  }

  const Tensor images = variable({1, 16, 16, 16}, DType::f32);
  const Tensor past = reshape(arange(9) < 4, {3, 3});
  const Tensor seen = conv2d(images, randn(w.shape()) * past, {}, {.padding = 1});
  const Tensor slopes = grad(sum(select(select(seen, 3, 7), 2, 7)), {images})[0];
  CHECK(sum(abs(slopes) > 0).item<int>() == 16 * 4);
}

TEST_CASE("conv_transpose2d is the gradient of conv2d's input") {
  const Conv2dOptions options = {.stride = {2, 3}, .padding = 1, .dilation = {2, 1}, .groups = 2};
  const Tensor x = variable({2, 4, 7, 7});
  const Tensor w = randn({6, 2, 2, 3}, DType::f64);
  const Tensor y = conv2d(x, w, {}, options);
  const Tensor seed = randn_like(y);
  CHECK(same(conv_transpose2d(seed, w, {}, options), grad(y, {x}, {.seed = seed})[0]));
}

TEST_CASE("convolutions give the same bits on any number of threads") {
  const int64_t channels = GENERATE(8, 16);
  CHECK(same_on_any_threads([&] {
    const Inputs in = {variable({8, channels, 20, 20}, DType::f32),
                       variable({20, channels, 3, 3}, DType::f32)};
    const Tensor y = conv2d(in[0], in[1], {}, {.padding = 1});
    std::vector<Tensor> results = grad(y, in, {.seed = randn_like(y)});
    results.push_back(y);
    return results;
  }));
}

TEST_CASE("convolutions treat a LoD batch as its sequences") {
  const Tensor w = variable({2, 2, 2, 2});
  const Tensor x = variable({4, 2, 3, 3});
  keeps_sequences_apart([&](const Tensor& rows) { return conv2d(rows, w); }, x, {w});
  keeps_sequences_apart([&](const Tensor& rows) { return conv_transpose2d(rows, w); }, x, {w});
  keeps_sequences_apart([&](const Tensor& rows) { return conv1d(rows, select(w, 3, 0)); },
                        variable({4, 2, 5}), {w});
  CHECK(conv1d(with_lod(ones({2, 5}), Lod::from_lengths({{2}})), ones({2, 2, 1})).lod().empty());
}

TEST_CASE("a convolution with nothing to sum gives its bias") {
  const Tensor bias = tensor({1, 2});
  const Tensor expected = broadcast_to(reshape(bias, {2, 1, 1}), {1, 2, 2, 2});
  CHECK(same(conv2d(ones({1, 0, 3, 3}), ones({2, 0, 2, 2}), bias), expected));
  CHECK(same(conv2d(ones({1, 1, 0, 0}), ones({2, 1, 1, 1}), bias, {.padding = 1}), expected));
  CHECK(same(conv_transpose2d(ones({1, 1, 1, 1}), ones({1, 2, 1, 1}), bias,
                              {.stride = 2, .output_padding = 1}),
             tensor({{{{2, 1}, {1, 1}}, {{3, 2}, {2, 2}}}})));
}

TEST_CASE("convolutions name what does not fit") {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor w = ones({2, 4, 3, 3});
  CHECK(refuses<ShapeError>([&] { conv2d(x, ones({2, 3, 3, 3})); },
                            {"conv2d", "[1, 4, 5, 5] has 4 channels", "[2, 3, 3, 3] takes 3"}));
  CHECK(refuses<ShapeError>([&] { conv_transpose2d(x, w); }, {"conv_transpose2d", "takes 2"}));
  CHECK(refuses<ShapeError>([&] { conv2d(x, w, {}, {.dilation = {1, 3}}); },
                            {"larger than the input [1, 4, 5, 5]", "spans 7"}));
  CHECK(refuses<ShapeError>([&] { conv2d(x, w, {}, {.groups = 4}); }, {"4 groups"}));
  CHECK(refuses<ShapeError>([&] { conv2d(x, w, ones({3})); }, {"bias is [3]", "needs [2]"}));
  CHECK(refuses<ShapeError>([&] { conv1d(x, w); }, {"conv1d", "[batch, in, length]"}));
  CHECK(refuses<ShapeError>([&] { conv_transpose2d(x, ones({4, 1, 1, 1}), {}, {.padding = 3}); },
                            {"nothing is left"}));
  CHECK(refuses<ValueError>([&] { conv2d(x, w, {}, {.stride = {1, 0}}); }, {"stride is {1, 0}"}));
  CHECK(refuses<ValueError>([&] { conv2d(x, w, {}, {.padding = INT64_MAX}); }, {"padding"}));
  CHECK(refuses<ValueError>([&] { conv2d(x, w, {}, {.groups = 0}); }, {"groups is 0"}));
  CHECK(refuses<ValueError>([&] { conv2d(x, ones({2, 4, 0, 3})); }, {"kernel size is {0, 3}"}));
  CHECK(refuses<ValueError>([] { nn::ConvTranspose2d(1, 1, 3, {.output_padding = 1}); },
                            {"ConvTranspose2d", "output_padding is 1"}));
  CHECK(refuses<ShapeError>([] { nn::Conv2d(3, 4, 3, {.groups = 2}); }, {"Conv2d", "2 groups"}));
  CHECK(refuses<DTypeError>([&] { conv2d(cast(x, DType::i64), cast(w, DType::i64)); }, {"int64"}));
}

TEST_CASE("convolution layers start uniform within one over the root of their fan-in") {
  const auto check = [](const auto& layer) {
    CHECK(std::abs(max(abs(layer.weight)).template item<double>() - 0.0995) <= 0.0005);
    CHECK(std::abs(max(abs(layer.bias)).template item<double>() - 0.08) <= 0.02);
  };
  check(nn::Conv1d(40, 100, 5, {.groups = 2}));
  check(nn::Conv2d(4, 100, 5));
  check(nn::ConvTranspose2d(30, 100, 1));
}

TEST_CASE("a tap that meets only padding or zeros has a gradient of exactly 0") {
  const Tensor w = variable({16, 16, 3, 3}, DType::f32);
  const Tensor x = randn({8, 16, 8, 8});
  const auto gradient = [&](const Tensor& images, const Tensor& seed) {
    return grad(conv2d(images, w, {}, {.padding = 1}), {w}, {.seed = seed})[0];
  };
  // With a loss on the top row alone, the top taps see only padding.
  const Tensor top = gradient(x, pad(randn({8, 16, 1, 8}), 2, 0, 7));
  CHECK(all(equal(select(top, 2, 0), 0)).item<bool>());
  CHECK(all(not_equal(select(top, 2, 1), 0)).item<bool>());

  // One pair of channels among many, whose images are a column apart.
  const Tensor images = clone(x);
  const Tensor seed = randn({8, 16, 8, 8});
  slice(select(images, 1, 3), 2, 0, 8, 2).assign(0);
  slice(select(seed, 1, 5), 2, 1, 8, 2).assign(0);
  const Tensor pair = select(select(gradient(images, seed), 0, 5), 0, 3);
  CHECK(same(not_equal(pair, 0), tile(tensor({{1, 0, 1}}, DType::boolean), {3, 1})));
}

TEST_CASE("one sample's infinity, or one weight of 0, leaves the other results their bits") {
  const Tensor w = randn({16, 16, 3, 3});
  const Tensor x = randn({8, 16, 8, 8});
  const Tensor spoilt = clone(x);
  select(flatten(spoilt), 0, 0).assign(INFINITY);
  CHECK(same(slice(conv2d(spoilt, w), 0, 1, 8), slice(conv2d(x, w), 0, 1, 8)));
  CHECK(same(slice(conv_transpose2d(spoilt, w), 0, 1, 8), slice(conv_transpose2d(x, w), 0, 1, 8)));
  CHECK_FALSE(any(isnan(conv2d(spoilt, w))).item<bool>());

  const Tensor holed = clone(w);
  select(flatten(holed), 0, 0).assign(0);
  CHECK(same(slice(conv2d(x, holed), 1, 1, 16), slice(conv2d(x, w), 1, 1, 16)));
}
