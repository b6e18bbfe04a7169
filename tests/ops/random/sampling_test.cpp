#include <cmath>

#include "support/testing.h"

namespace {

Tensor class_shares(const Tensor& draws, int64_t classes) {
  return mean(one_hot(draws, classes, DType::f32), -2);
}

}  // namespace

TEST_CASE("multinomial with replacement draws each class in proportion to its weight") {
  const Tensor weights = tensor({{0, 1, 3, 0, 6, 0}, {5, 0, 0, 0, 0, 5}});
  const Tensor draws = multinomial(weights, 10'000, {.replacement = true});
  const Tensor shares = class_shares(draws, 6);
  CHECK(draws.dtype() == DType::i64);
  CHECK(near(shares, weights / 10, 0.02));
  CHECK(same(equal(shares, 0), equal(weights, 0)));

  const Tensor huge = tensor({1e308, 1e308}, DType::f64);
  CHECK(
      near(class_shares(multinomial(huge, 4000, {.replacement = true}), 2), full({2}, 0.5), 0.04));
}

TEST_CASE("multinomial without replacement draws from what is left each time") {
  const Tensor draws = multinomial(expand(tensor({1, 0, 3, 6}), {8000, 4}), 3);
  CHECK(same(sort(draws).values, expand(tensor({0, 2, 3}, DType::i64), {8000, 3})));
  CHECK(near(class_shares(select(draws, 1, 0), 4), tensor({0.1, 0, 0.3, 0.6}), 0.02));
  const Tensor second =
      tensor({0.3 / 7 + 0.6 / 4, 0, 0.1 * 3 / 9 + 0.6 * 3 / 4, 0.1 * 6 / 9 + 0.3 * 6 / 7});
  CHECK(near(class_shares(select(draws, 1, 1), 4), second, 0.02));
}

TEST_CASE("multinomial keeps the leading axes and their LoD") {
  const Lod lod = Lod::from_lengths({{2, 0, 1}});
  const Tensor rows = with_lod(eye(3).set_requires_grad(), lod);
  CHECK(same(multinomial(rows, 1), tensor({{0}, {1}, {2}}, DType::i64)));
  CHECK(multinomial(rows, 1).lod() == lod);
  CHECK(multinomial(rows + 1, 2).lod() == lod);
  CHECK(multinomial(ones({2, 3, 4}), 2).shape() == Shape{2, 3, 2});
  CHECK(multinomial(ones({0, 4}), 2).shape() == Shape{0, 2});
  CHECK(multinomial(ones({4}), 0).shape() == Shape{0});
}

TEST_CASE("multinomial refuses weights that are no distribution, and draws nothing") {
  const RandomState before = current_generator().state();
  CHECK(refuses<ValueError>([] { multinomial(tensor({1, -2}), 1); }, {"multinomial", "-2"}));
  CHECK(refuses<ValueError>([] { multinomial(tensor({1, NAN}), 1); }, {"nan"}));
  CHECK(refuses<ValueError>([] { multinomial(tensor({1, INFINITY}), 1); }, {"is inf"}));
  CHECK(refuses<ValueError>([] { multinomial(tensor({{1, 1}, {0, 0}}), 1); }, {"row 1"}));
  CHECK(refuses<ValueError>([] { multinomial(tensor({1, 0, 1}), 3); }, {"replacement"}));
  CHECK(refuses<ValueError>([] { multinomial(zeros({2, 0}), 1); }, {"0 positive"}));
  CHECK(refuses<ValueError>([] { multinomial(ones({2}), -1); }, {"-1"}));
  CHECK(refuses<ShapeError>([] { multinomial(tensor(1), 1); }, {"rank 0"}));
  CHECK(refuses<DTypeError>([] { multinomial(arange(3), 1); }, {"int64"}));
  CHECK(current_generator().state() == before);
}

TEST_CASE("bernoulli comes true with each probability") {
  const Tensor chances = tensor({0, 0.2, 0.9, 1});
  const Tensor shares = mean(bernoulli(expand(chances, {5000, 4})), 0);
  CHECK(near(shares, chances, 0.02));
  CHECK(same(slice(shares, 0, 0, 4, 3), tensor({0, 1})));
  const Lod lod = Lod::from_lengths({{1, 0, 3}});
  CHECK(bernoulli(with_lod(chances, lod)).lod() == lod);
  CHECK(refuses<ValueError>([] { bernoulli(tensor({0.5, 1.5})); }, {"bernoulli", "1.5"}));
}

TEST_CASE("uniform stays below its upper end, and normal has its mean and spread") {
  const Tensor flat = uniform(-2, 6, {10'000}, DType::f64);
  CHECK(near(stack({min(flat), mean(flat), max(flat)}), tensor({-2, 2, 6}, DType::f64), 0.02));
  CHECK(all(uniform(1, 1 + 0x1p-22, {100}) < 1 + 0x1p-22).item<bool>());
  CHECK(same(uniform(3, 3, {}), tensor(3)));
  const Tensor bell = normal(3, 0.5, {10'000});
  CHECK(near(stack({mean(bell), stddev(bell)}), tensor({3, 0.5}), 0.01));

  CHECK(refuses<ValueError>([] { uniform(2, 1, {1}); }, {"uniform", "2 .. 1"}));
  CHECK(refuses<ValueError>([] { uniform(0, 1e300, {1}); }, {"float32"}));
  CHECK(refuses<ValueError>([] { normal(0, -1, {1}); }, {"normal", "-1"}));
  CHECK(refuses<DTypeError>([] { normal(0, 1, {1}, DType::i32); }, {"normal", "int32"}));
}

TEST_CASE("normal passes gradients to a mean and a stddev that are tensors") {
  const Tensor center = variable({4, 1});
  const Tensor width = full({3}, 2, DType::f64).set_requires_grad();
  const Tensor x = normal(center, width);
  sum(x).backward();
  CHECK(same(center.grad(), full({4, 1}, 3, DType::f64)));
  CHECK(near(width.grad(), sum(x - center, 0) / 2));
  CHECK(refuses<ValueError>([&] { normal(center, -width); }, {"stddev is -2"}));
}

TEST_CASE("each pair of random numbers comes from one block of the generator's") {
  const RandomState start{.seed = 0x123456789abcdef, .counter = (uint64_t{1} << 32) - 70};
  constexpr int64_t count = 301;
  std::vector<double> uniforms;
  std::vector<double> normals;
  for (int64_t i = 0; 2 * i < count; ++i) {
    const auto words = detail::random_block(start, i);
    const double a = static_cast<double>((uint64_t{words[0]} << 32 | words[1]) >> 11) * 0x1p-53;
    const double b = static_cast<double>((uint64_t{words[2]} << 32 | words[3]) >> 11) * 0x1p-53;
    const double radius = std::sqrt(-2 * std::log(1 - a));
    uniforms.insert(uniforms.end(), {a, b});
    normals.insert(normals.end(),
                   {radius * std::cos(2 * M_PI * b), radius * std::sin(2 * M_PI * b)});
  }
  on_every_instruction_set([&] {
    current_generator().set_state(start);
    CHECK(same(rand({count}, DType::f64), slice(from_vector(uniforms), 0, 0, count)));
    current_generator().set_state(start);
    CHECK(near(randn({count}, DType::f64), slice(from_vector(normals), 0, 0, count), 1e-14));
  });
}

TEST_CASE("broken logits are refused at any temperature, and top_p stops at an exact sum") {
  for (const double temperature : {0, 1}) {
    for (const Tensor& logits : {tensor({1, NAN, 3}), tensor({1, INFINITY}), full({2}, -INFINITY)})
      CHECK(refuses<ValueError>([&] { sample_logits(logits, {.temperature = temperature}); },
                                {"NaN"}));
  }
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor logits = broadcast_to(log(tensor({0.3, 0.1, 0.1, 0.5}, dtype)), {500, 4});
    const Tensor drawn = sample_logits(logits, {.top_p = 0.8});
    CHECK(same(cast(sum(one_hot(drawn, 4), 0) > 0, DType::i64), integers({1, 0, 0, 1})));
  }
}
