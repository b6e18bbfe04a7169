// Results that are in range, from values whose squares, products or dtypes are not.
#include <cmath>

#include "support/testing.h"

TEST_CASE("equal values have no spread") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = full({1000, 2}, 1234.567, dtype).set_requires_grad();
    CHECK(same(stddev(x, 0), zeros({2}, dtype)));
    CHECK(same(var(x, 0), zeros({2}, dtype)));
    CHECK(all(equal(grad(stddev(x), {x})[0], 0)).item<bool>());
  }
}

TEST_CASE("norms and spreads do not overflow or underflow in their squares") {
  const auto [dtype, unit] = GENERATE(std::pair(DType::f32, 1e19), std::pair(DType::f32, 1e37),
                                      std::pair(DType::f32, 1e-30), std::pair(DType::f64, 1e300),
                                      std::pair(DType::f64, 1e-300));
  CAPTURE(dtype, unit);
  const Tensor x = tensor({{3 * unit, 4 * unit}, {5, 12}}, dtype).set_requires_grad();
  const Tensor lengths = norm(x, 1);
  CHECK(near(select(lengths, 0, 0), full({}, 5 * unit, dtype)));
  CHECK(same(select(lengths, 0, 1), full({}, 13, dtype)));
  CHECK(near(grad(sum(lengths), {x})[0], tensor({{0.6, 0.8}, {5.0 / 13, 12.0 / 13}}, dtype)));
  CHECK(near(stddev(select(x, 0, 0)), full({}, unit / std::sqrt(2), dtype)));
  const Tensor angle = atan2(select(select(x, 0, 0), 0, 0), select(select(x, 0, 0), 0, 1));
  CHECK(near(grad(angle, {x})[0] * unit, tensor({{0.16, -0.12}, {0, 0}}, dtype)));

  // With no eps, each norm is the same function at every scale.
  const Tensor plain = variable({4, 4}, dtype);
  const Tensor seed = randn({4, 4}, dtype);
  for (const Function& normalize : std::vector<Function>{
           [](const Inputs& in) { return layer_norm(in[0], {}, {}, 0); },
           [](const Inputs& in) { return rms_norm(in[0], {}, 0); },
           [](const Inputs& in) { return group_norm(in[0], 1, {}, {}, 0); },
           [](const Inputs& in) {
             return batch_norm(in[0], {}, {}, {}, {}, {.training = true, .eps = 0});
           }}) {
    CHECK(near(normalize({plain * unit}), normalize({plain})));
    const Tensor expected = grad(normalize({plain}), {plain}, {.seed = seed})[0];
    for (const bool create_graph : {false, true})
      CHECK(near(
          grad(normalize({plain * unit}), {plain}, {.seed = seed, .create_graph = create_graph})[0],
          expected, 1e-4));
  }
}

TEST_CASE("large values are normalized with the usual eps, and have a variance") {
  CHECK(near(layer_norm(tensor({-2e19, 2e19})), tensor({-1, 1})));
  CHECK(near(var(tile(tensor({-1e18, 1e18}), {1000}), 0, false, 0), full({}, 1e36)));
}

TEST_CASE("prod's gradient is the product of the others, whatever the whole comes to") {
  const auto gradient = [](const NestedList& values, DType dtype = DType::f32) {
    const Tensor x = tensor(values, dtype).set_requires_grad();
    return grad(prod(x), {x})[0];
  };
  CHECK(same(gradient({0, 0, 1e20, 1e20}), zeros({4})));
  CHECK(same(gradient({0, 1e200, 0, 1e200}, DType::f64), zeros({4}, DType::f64)));
  CHECK(same(gradient({0, 1e20, 1e20}), tensor({INFINITY, 0, 0})));
  CHECK(same(gradient({1e20, 1e20}), tensor({1e20, 1e20})));
  CHECK(near(gradient({1e-30, 1e-30, 1e30}), tensor({1, 1, 0})));
  const Tensor x = tile(tensor({{10}, {0.1}}), {100, 3}).set_requires_grad();
  CHECK(near(grad(sum(prod(x, 0)), {x})[0], 1 / x.detach(), 1e-4));
}

TEST_CASE("an op that picks among integers never wraps one around") {
  const Tensor x = tensor({3, 200}, DType::u8);
  CHECK(same(minimum(x, 256), x));
  CHECK(same(maximum(-1, x), x));
  CHECK(same(minimum(x, full({}, 256, DType::i64)), x));
  CHECK(same(clamp(x, -5, 1000), x));
  CHECK(same(pow(tensor({0, 1, 2}, DType::u8), 256), tensor({0, 1, 0}, DType::u8)));
  const Tensor ids = tensor({-7, 7}, DType::i32);
  CHECK(same(minimum(ids, int64_t{1} << 32), ids));
  CHECK(refuses<ValueError>([&] { maximum(x, 256); }, {"maximum", "256", "uint8", "cast"}));
  CHECK(refuses<ValueError>([&] { where(x > 5, x, -1); }, {"where", "-1"}));
  CHECK(refuses<ValueError>([&] { clamp(x, 300, 400); }, {"clamp", "300"}));
  CHECK(refuses<ValueError>([&] { minimum(ids, -(int64_t{1} << 32)); }, {"-4294967296", "int32"}));
}

TEST_CASE("an infinite logit on the right side costs nothing, and a NaN stays") {
  const Tensor x = tensor({INFINITY, -INFINITY}).set_requires_grad();
  const Tensor loss = bce_with_logits(x, tensor({1, 0}), {.pos_weight = full({}, 2)});
  CHECK(loss.item<float>() == 0);
  CHECK(all(equal(grad(loss, {x})[0], 0)).item<bool>());
  CHECK(std::isinf(bce_with_logits(x, tensor({0, 0})).item<float>()));
  CHECK(bce_with_logits(x, tensor({0, 0}), {.weight = tensor({0, 1})}).item<float>() == 0);
  CHECK(std::isnan(
      bce_with_logits(tensor({NAN}), tensor({1}), {.weight = tensor({0})}).item<float>()));
}

TEST_CASE("pow is the C library's, at its edges too") {
  const std::vector<float> bases = {0,   -0.0F, 1,    -1,       2,         -2.5,
                                    0.3, 1e-40, 3e38, INFINITY, -INFINITY, NAN};
  on_every_instruction_set([&] {
    for (const float power : {0.0F, 1.0F, 2.0F, 3.0F, -1.0F, -2.0F, 0.5F, -0.5F, 1.5F, 4.0F, -7.0F,
                              30.3F, INFINITY, NAN}) {
      for (const float base : bases) {
        CAPTURE(base, power);
        const Tensor found = pow(full({33}, base), power);
        const float expected = std::pow(base, power);
        CHECK((std::isnormal(expected) ? near(found, full({33}, expected), 3e-7)
                                       : same(found, full({33}, expected))));
      }
    }
  });
}
