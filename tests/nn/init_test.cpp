#include <cmath>

#include "support/testing.h"

namespace {

namespace init = nn::init;

bool has_stddev(const Tensor& x, double expected) {
  return near(stddev(x) / expected, tensor(1), 0.03) &&
         std::abs(mean(x).item<double>()) <= 0.05 * expected;
}

bool is_uniform_within(const Tensor& x, double bound) {
  return has_stddev(x, bound / std::sqrt(3)) && near(max(abs(x)) / bound, tensor(1), 0.01);
}

}  // namespace

TEST_CASE("initialisers write into a parameter in place and off the tape") {
  const Tensor weight = variable({2, 3}, DType::f32);
  CHECK(init::constant(weight, 7).is_same(weight));
  CHECK(same(weight, full({2, 3}, 7)));
  CHECK(same(init::zeros(weight), zeros({2, 3})));
  CHECK(same(init::ones(weight), ones({2, 3})));
  CHECK(same(init::eye(weight), eye(2, 3)));
  init::uniform(select(weight, 0, 1), 5, 6);
  CHECK(same(floor(weight), tensor({{1, 0, 0}, {5, 5, 5}})));
  CHECK(init::orthogonal(weight).is_leaf());
  CHECK(weight.requires_grad());
}

TEST_CASE("Xavier and Kaiming scale by the fans, kernel included") {
  const Tensor weight = zeros({60, 20, 2, 3});  // fan_in 120, fan_out 360
  CHECK(is_uniform_within(init::xavier_uniform(weight, 2), 2 * std::sqrt(6.0 / 480)));
  CHECK(has_stddev(init::xavier_normal(weight), std::sqrt(2.0 / 480)));
  CHECK(is_uniform_within(init::kaiming_uniform(weight, {.slope = std::sqrt(5)}),
                          1 / std::sqrt(120)));
  CHECK(has_stddev(init::kaiming_normal(weight), std::sqrt(2.0 / 120)));
  init::kaiming_normal(weight, {.mode = init::Fan::out, .nonlinearity = init::Nonlinearity::tanh});
  CHECK(has_stddev(weight, 5.0 / 3 / std::sqrt(360)));
  CHECK(has_stddev(init::normal(weight, 4, 3) - 4, 3));
  CHECK(init::kaiming_uniform(zeros({3, 0})).numel() == 0);
}

TEST_CASE("trunc_normal has the mean of its part of the bell, even far out") {
  const auto [low, high] = GENERATE(std::pair(-2.0, 2.0), std::pair(0.0, 1e300),
                                    std::pair(0.5, 1.0), std::pair(-1e300, -7.0));
  const Tensor z =
      (init::trunc_normal(zeros({2000}, DType::f64), 1, 2, 1 + 2 * low, 1 + 2 * high) - 1) / 2;
  const double mass = (std::erfc(-high / std::sqrt(2)) - std::erfc(-low / std::sqrt(2))) / 2;
  const double expected =
      (std::exp(-low * low / 2) - std::exp(-high * high / 2)) / std::sqrt(8 * std::atan(1)) / mass;
  CHECK(min(z).item<double>() > low);
  CHECK(max(z).item<double>() < high);
  CHECK(std::abs(mean(z).item<double>() - expected) < 0.1 * stddev(z).item<double>());
}

TEST_CASE("orthogonal makes the rows orthonormal, or the columns of a tall matrix") {
  const Tensor wide = flatten(init::orthogonal(zeros({5, 3, 4}), 2), 1);
  CHECK(near(matmul(wide, transpose(wide, 0, 1)), 4 * eye(5)));
  for (const int64_t rows : {30, 47}) {
    const Tensor tall = init::orthogonal(zeros({rows, 30}, DType::f64));
    CHECK(near(matmul(transpose(tall, 0, 1), tall), eye(30, DType::f64), 1e-12));
  }
}

TEST_CASE("dirac passes channels through, and sparse zeroes a share of each column") {
  const Tensor weight = init::dirac(ones({4, 2, 3}), 2);
  CHECK(same(select(weight, 2, 1), tensor({{1, 0}, {0, 1}, {1, 0}, {0, 1}})));
  CHECK(sum(weight).item<int>() == 4);
  CHECK(same(sum(equal(init::sparse(zeros({10, 6}), 0.25), 0), 0), full({6}, 3, DType::i64)));
}

TEST_CASE("initialisers refuse what they cannot fill, and leave it alone") {
  const Tensor bias = ones({3});
  CHECK(refuses<ShapeError>([&] { init::xavier_uniform(bias); }, {"xavier_uniform", "[3]"}));
  CHECK(refuses<ShapeError>([&] { init::orthogonal(bias); }, {"orthogonal", "at least 2"}));
  CHECK(refuses<ShapeError>([&] { init::eye(bias); }, {"eye", "exactly 2"}));
  CHECK(refuses<ValueError>([&] { init::trunc_normal(bias, 0, 1, 2, 1); }, {"2 .. 1"}));
  CHECK(refuses<ValueError>([&] { init::trunc_normal(bias, 0, 1, 1e12, 1e13); }, {"nothing"}));
  CHECK(refuses<ValueError>([] { init::dirac(ones({3, 2, 3}), 2); }, {"2 groups"}));
  CHECK(refuses<ValueError>([] { init::sparse(ones({3, 2}), 2); }, {"sparsity is 2"}));
  CHECK(refuses<DTypeError>([] { init::kaiming_normal(ones({2, 2}, DType::i64)); }, {"int64"}));
  CHECK(same(bias, ones({3})));
}
