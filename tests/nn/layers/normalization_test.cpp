#include <cmath>

#include "support/devices.h"
#include "support/fixtures.h"

namespace {

Tensor standardized_over(const Tensor& x, const Axes& axes) {
  return (x - mean(x, axes, true)) * rsqrt(var(x, axes, true, 0) + 1e-5);
}

// The result, and then the inputs' gradients from a seed that depends on the shape alone.
std::vector<Tensor> norm_results(const Tensor& y, const Inputs& inputs) {
  Generator generator(2);
  const UseGenerator use(generator);
  std::vector<Tensor> results = grad(y, inputs, {.seed = randn_like(y)});
  results.insert(results.begin(), y);
  return results;
}

void check_norm(const Function& actual, const Function& formula, const Inputs& inputs,
                double tolerance) {
  Inputs wide;
  for (const Tensor& x : inputs) wide.push_back(cast(x.detach(), DType::f64).set_requires_grad());
  const std::vector<Tensor> expected = norm_results(formula(wide), wide);
  const std::vector<Tensor> results = norm_results(actual(inputs), inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    INFO("result " << i);
    CHECK(near(cast(results[i], DType::f64), expected[i], tolerance));
  }
}

}  // namespace

TEST_CASE("the norms agree with PyTorch, and so do their running statistics") {
  const auto check = [](const std::string& name, auto layer, bool training = true) {
    INFO(name);
    layer.train(training);
    agrees_with_pytorch(std::move(layer), load_fixture("normalization", name));
  };
  check("layer", nn::LayerNorm(11));
  check("layer_axes", nn::LayerNorm({2, 3}, {.eps = 0.1, .bias = false}));
  check("layer_plain", nn::LayerNorm({2, 3}, {.elementwise_affine = false}));
  check("rms", nn::RMSNorm(11));
  check("rms_plain", nn::RMSNorm({2, 3}, {.eps = 0.1, .elementwise_affine = false}));
  check("group", nn::GroupNorm(2, 6));
  check("group_plain", nn::GroupNorm(1, 3, {.eps = 0.1, .affine = false}));
  check("batch1d", nn::BatchNorm1d(3));
  check("batch1d_cumulative", nn::BatchNorm1d(3, {.momentum = std::nullopt}));
  check("batch2d", nn::BatchNorm2d(3, {.eps = 0.1, .momentum = 0.3}));
  check("batch2d_eval", nn::BatchNorm2d(3), false);
  check("batch2d_plain", nn::BatchNorm2d(2, {.affine = false, .track_running_stats = false}),
        false);
}

TEST_CASE("layer and RMS norm follow their formulas for rows of any length and count") {
  const auto [rows, n] = GENERATE(std::pair(3, 1), std::pair(300, 5), std::pair(3, 16),
                                  std::pair(130, 37), std::pair(9, 2100));
  const Inputs in = {variable({rows, n}, DType::f32), variable({n}, DType::f32),
                     variable({n}, DType::f32)};
  on_every_instruction_set([&] {
    check_norm([](const Inputs& t) { return layer_norm(t[0], t[1], t[2]); },
               [](const Inputs& t) { return standardized_over(t[0], -1) * t[1] + t[2]; }, in, 1e-4);
    check_norm(
        [](const Inputs& t) { return rms_norm(t[0], t[1], 0.1); },
        [](const Inputs& t) { return t[0] * rsqrt(mean(square(t[0]), -1, true) + 0.1) * t[1]; },
        {in[0], in[1]}, 1e-4);
  });
}

TEST_CASE("a mean far larger than the spread costs the norms no accuracy") {
  const Inputs in = {(randn({4, 6, 50}) + 1e6).set_requires_grad()};
  check_norm([](const Inputs& t) { return layer_norm(t[0]); },
             [](const Inputs& t) { return standardized_over(t[0], -1); }, in, 1e-5);
  check_norm([](const Inputs& t) { return group_norm(t[0], 1); },
             [](const Inputs& t) { return standardized_over(t[0], {1, 2}); }, in, 1e-5);
  check_norm([](const Inputs& t) { return batch_norm(t[0], {}, {}, {}, {}, {.training = true}); },
             [](const Inputs& t) { return standardized_over(t[0], {0, 2}); }, in, 1e-5);
  const Tensor flat = full({2, 3, 777}, 12345.678);
  CHECK(near(layer_norm(flat), zeros_like(flat), 1e-4));
  CHECK(near(group_norm(flat, 3), zeros_like(flat), 1e-4));
}

TEST_CASE("the norms give a LoD batch what they give its sequences one at a time") {
  const Tensor x = with_lod(variable({7, 4}), Lod::from_lengths({{0, 3, 0, 4}}));
  nn::Sequential net(nn::LayerNorm(4), nn::BatchNorm1d(4), nn::RMSNorm(4), nn::GroupNorm(1, 4));
  net.to(DType::f64);
  CHECK(net(x).lod() == x.lod());
  net.eval();
  CHECK(net(x).lod() == x.lod());
  Inputs parts = split(x, {0, 3, 0, 4});
  for (Tensor& part : parts) part = net(part);
  Inputs inputs = net.parameters();
  inputs.push_back(x);
  const std::vector<Tensor> expected = norm_results(concat(parts), inputs);
  const std::vector<Tensor> actual = norm_results(net(x), inputs);
  for (size_t i = 0; i < actual.size(); ++i) CHECK(near(actual[i], expected[i], 1e-10));
}

TEST_CASE("batch and group norm keep channels-last images as they lie") {
  const Tensor x = permute(randn({2, 3, 5, 4}), {0, 3, 1, 2});
  CHECK(nn::BatchNorm2d(4)(x).strides() == x.strides());
  CHECK(group_norm(x, 2).strides() == x.strides());
}

TEST_CASE("the norms give the same bits on any number of threads") {
  CHECK(same_on_any_threads([] {
    const Inputs in = {variable({70, 44, 44}, DType::f32), variable({44}, DType::f32)};
    const Tensor y = group_norm(layer_norm(in[0], in[1], in[1]), 4, in[1]);
    return norm_results(batch_norm(y, {}, {}, in[1], {}, {.training = true}), in);
  }));
}

TEST_CASE("an empty or refused batch leaves the running statistics alone") {
  nn::BatchNorm1d norm(3);
  CHECK(refuses<ShapeError>([&] { norm(ones({1, 3})); }, {"[1, 3]", "eval mode"}));
  CHECK(norm.num_batches_tracked.item<int>() == 0);
  CHECK(norm(ones({0, 3})).shape() == Shape{0, 3});
  CHECK(same(norm.running_mean, zeros({3})));
  CHECK(same(norm.running_var, ones({3})));
}

TEST_CASE("the norms refuse what does not fit, and name it") {
  const Tensor x = ones({2, 6, 3});
  CHECK(refuses<ShapeError>([&] { layer_norm(x, ones({6})); }, {"layer_norm", "[6]", "[2, 6, 3]"}));
  CHECK(refuses<ShapeError>([&] { layer_norm(x, ones({3}), ones({1})); }, {"bias", "[1]"}));
  CHECK(refuses<ShapeError>([&] { rms_norm(x, ones({1, 2, 6, 3})); }, {"rms_norm", "weight"}));
  CHECK(refuses<ShapeError>([&] { layer_norm(ones({})); }, {"rank 0"}));
  CHECK(refuses<DTypeError>([&] { layer_norm(arange(3)); }, {"int64"}));
  CHECK(refuses<ValueError>([&] { rms_norm(x, {}, -1); }, {"eps", "-1"}));
  CHECK(refuses<ShapeError>([&] { group_norm(x, 4); }, {"6 channels", "4 groups"}));
  CHECK(refuses<ShapeError>([&] { group_norm(x, 0); }, {"0 groups"}));
  CHECK(refuses<ValueError>([&] { batch_norm(x, {}, {}); }, {"training"}));
  CHECK(refuses<ShapeError>([&] { batch_norm(x, zeros({6}), ones({3})); }, {"[3]", "[6]"}));
  CHECK(refuses<TapeError>(
      [&] { batch_norm(x, variable({6}), ones({6}), {}, {}, {.training = true}); }));
  CHECK(refuses<ValueError>([&] { nn::BatchNorm1d(6, {.momentum = 2})(x); }, {"momentum", "2"}));
  CHECK(refuses<ShapeError>([&] { nn::BatchNorm1d(3)(x); }, {"BatchNorm1d", "[batch, 3,"}));
  CHECK(refuses<ShapeError>([&] { nn::BatchNorm2d(6)(x); }, {"BatchNorm2d", "height"}));
  CHECK(refuses<ShapeError>([&] { nn::LayerNorm(6)(x); }, {"LayerNorm", "end in [6]"}));
  CHECK(refuses<ShapeError>([&] { nn::GroupNorm(2, 4)(x); }, {"GroupNorm", "[batch, 4, ...]"}));
  CHECK(refuses<ShapeError>([&] { nn::GroupNorm(4, 6); }, {"6 channels", "4 groups"}));
  CHECK(refuses<ShapeError>([&] { nn::RMSNorm(-1); }, {"RMSNorm", "[-1]"}));
}

TEST_CASE("norms of large and equal values are 0", "[device]") {
  for (const double value : {8.5e37, -3.3e38, 1.1e20, 7.7e29}) {
    CAPTURE(value);
    const Tensor x = full({1, 2, 1500}, value);
    check_in_every_way([](const Inputs& in) { return layer_norm(in[0]); }, {x}, zeros_like(x));
    check_in_every_way([](const Inputs& in) { return group_norm(in[0], 1); }, {x}, zeros_like(x));
  }
  const Tensor x = rand({2, 4, 300}) + 1;
  CHECK(near(layer_norm(x * 1e38, {}, {}, 0), layer_norm(x, {}, {}, 0)));
  CHECK(near(group_norm(x * 1e38, 2, {}, {}, 0), group_norm(x, 2, {}, {}, 0)));
}
