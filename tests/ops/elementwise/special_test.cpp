#include <limits>
#include <numbers>

#include "support/devices.h"

TEST_CASE("special functions have their digits, in their tails too", "[device]") {
  struct Known {
    Tensor (*function)(const Tensor&);
    std::vector<std::array<double, 2>> points;  // from mpmath, at 50 digits
  };
  const std::vector<Known> table = {{lgamma,
                                     {{0x1p-60, 41.58883083359672},
                                      {0.5, 0.5723649429247001},
                                      {1.0009765625, -0.0005629031799912047},
                                      {7.25, 7.0521854507385395},
                                      {0x1p+40, 29385423763643.473},
                                      {-2.5, -0.056243716497674054}}},
                                    {digamma,
                                     {{0x1p-60, -1.152921504606847e+18},
                                      {0.25, -4.2274535333762655},
                                      {1.4609375, -0.0006724023902428804},
                                      {1.5, 0.03648997397857652},
                                      {9.0, 2.14064147795561},
                                      {0x1p+100, 69.31471805599453},
                                      {-0.25, 2.9141391202135276},
                                      {-100.125, 12.195880442483347}}},
                                    {erfc,
                                     {{-3.0, 1.9999779095030015},
                                      {0.125, 0.8596837951986662},
                                      {4.0, 1.541725790028002e-08},
                                      {8.5, 2.7623240713337716e-33}}},
                                    {erfinv,
                                     {{0x1p-80, 7.330697310569988e-25},
                                      {0.25, 0.2253120550121781},
                                      {-0.75, -0.8134198475976185},
                                      {1 - 0x1p-22, 3.6533224239902435}}},
                                    {log_ndtr,
                                     {{-0x1p+30, -5.764607523034235e+17},
                                      {-40.0, -804.6084420137538},
                                      {-12.5, -81.57596787074388},
                                      {-11.5, -69.49370912909535},
                                      {-1.0, -1.8410216450092636},
                                      {0.0, -0.6931471805599453},
                                      {2.5, -0.006229025485860002}}}};
  for (const Known& known : table) {
    for (const auto& [x, y] : known.points) {
      INFO(x);
      CHECK(near(known.function(full({}, x, DType::f64)), full({}, y, DType::f64), 1.2e-15));
      CHECK(near(known.function(full({}, x)), full({}, y), 5e-7));
    }
    check_against_cpu(tested_device(),
                      [&] { return std::vector{known.function(linspace(0.1, 0.9, 9))}; });
  }
  constexpr double inf = std::numeric_limits<double>::infinity(),
                   nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(same(digamma(tensor({0, -2, inf})), tensor({-inf, nan, inf})));
  CHECK(same(erfinv(tensor({-1, 0, 1, 2})), tensor({-inf, 0, inf, nan})));
  CHECK(same(log_ndtr(tensor({-inf, inf, nan})) + 1, tensor({-inf, 1, nan})));
}

TEST_CASE("special functions have derivatives of any order") {
  const Tensor one = ones({}, DType::f64).set_requires_grad();
  Tensor y = digamma(one);
  for (const double expected :
       {std::numbers::pi * std::numbers::pi / 6, -2.4041138063191885, 6.493939402266829}) {
    y = grad(y, {one}, {.create_graph = true})[0];
    CHECK(near(y, full({}, expected, DType::f64), 1e-14));
  }
  const Tensor x = tensor({-20.3, -12.1, -1.4, 0.6, 6}, DType::f64).set_requires_grad();
  CHECK(gradcheck([](const Inputs& in) { return log_ndtr(in[0]) + lgamma(in[0]); }, {x}));
}
