#include <cmath>

#include "support/testing.h"

TEST_CASE("dropout zeroes a share p of the elements, independently, and scales up the rest") {
  const double p = GENERATE(0.1, 0.5, 0.9);
  const Tensor y = dropout(ones({200, 501}, DType::f64), p);
  const Tensor dropped = cast(equal(y, 0), DType::f64);
  CHECK(near(y, (1 - dropped) / (1 - p), 1e-12));
  CHECK(std::abs(mean(dropped).item<double>() - p) < 0.007);
  const Tensor both = slice(dropped, 1, 0, -1) * slice(dropped, 1, 1, 501);
  CHECK(std::abs(mean(both).item<double>() - p * p) < 0.007);
}

TEST_CASE("dropout's gradient passes through the elements that it kept") {
  const Tensor x = with_lod(variable({5, 9}), Lod::from_lengths({{2, 0, 3}}));
  const Tensor y = dropout(x, 0.4);
  const Tensor seed = randn_like(y);
  CHECK(y.lod() == x.lod());
  CHECK(near(grad(y, {x}, {.seed = seed})[0], seed * y / x, 1e-12));
}

TEST_CASE("dropout's mask follows the generator, and not the dtype, the layout or the threads") {
  const auto kept = [](const Tensor& x) {
    Generator generator(5);
    const UseGenerator use(generator);
    return not_equal(dropout(x), 0);
  };
  const Tensor x = ones({7, 9});
  CHECK(same(kept(cast(x, DType::f64)), kept(x)));
  CHECK(same(kept(relaid(x, Layout::column_major)), kept(x)));
  CHECK_FALSE(same(dropout(x), dropout(x)));
  CHECK(same_on_any_threads([] { return std::vector{dropout(ones({201, 301}))}; }));
}

TEST_CASE("Dropout does nothing in eval mode or at p = 0, and drops all at p = 1") {
  const Tensor x = randn({4, 8});
  nn::Dropout layer;
  CHECK_FALSE(same(layer(x), x));
  layer.eval();
  const RandomState before = current_generator().state();
  CHECK(same(layer(x), x));
  CHECK(same(dropout(x, 0), x));
  CHECK(current_generator().state() == before);
  CHECK(same(dropout(x, 1), x * 0));
}

TEST_CASE("dropout refuses integers, and a p that is no probability") {
  CHECK(refuses<DTypeError>([] { dropout(arange(3)); }, {"dropout", "int64"}));
  CHECK(refuses<ValueError>([] { dropout(ones({3}), 1.5); }, {"dropout", "1.5"}));
  CHECK(refuses<ValueError>([] { dropout(ones({3}), std::nan(""), false); }, {"nan"}));
  CHECK(refuses<ValueError>([] { nn::Dropout(-0.1); }, {"Dropout", "-0.1"}));
}
