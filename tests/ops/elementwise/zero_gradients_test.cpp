// A gradient of exactly zero stays zero, whatever the local derivative is.
#include <cmath>

#include "support/devices.h"

TEST_CASE("the unused side of where passes on no NaN", "[device]") {
  const Tensor x = tensor({-1, 0, 4}).set_requires_grad();
  const auto slope = [](const Inputs& in, bool create_graph) {
    return grad(sum(where(in[0] > 0, sqrt(in[0]), 0)), in, {.create_graph = create_graph})[0];
  };
  check_in_every_way([&](const Inputs& in) { return slope(in, false); }, {x}, tensor({0, 0, 0.25}));
  check_in_every_way([&](const Inputs& in) { return grad(sum(slope(in, true)), in)[0]; }, {x},
                     tensor({0, 0, -1.0 / 32}));
  CHECK(near(vmap([&](const Tensor& row) { return slope({row}, false); })(stack({x, x}))[1],
             tensor({0, 0, 0.25})));
  CHECK(same(grad(sum(sqrt(x)), {x})[0], tensor({NAN, INFINITY, 0.25})));
}

TEST_CASE("every elementwise Operator keeps a zero gradient, at any value") {
  const Tensor odd = tensor({NAN, INFINITY, -INFINITY, 0, -1, 1, 1e300}, DType::f64);
  int checked = 0;
  for (const OpEntry& entry : registered_ops()) {
    const Sample& sample = entry.samples[0];
    const bool is_binary = sample.shapes == get_op("Mul").samples[0].shapes;
    if (!is_binary && sample.shapes != get_op("Exp").samples[0].shapes) continue;
    Inputs in = {clone(odd).set_requires_grad()};
    if (is_binary) in.push_back(clone(expand_dims(odd, 1)).set_requires_grad());
    if (entry.name.ends_with("Softmax") ||
        sample.call(in).shape() != (is_binary ? Shape{7, 7} : Shape{7}))
      continue;
    ++checked;
    for (const bool create_graph : {false, true}) {
      CAPTURE(entry.name, create_graph);
      const Tensor y = sample.call(in);
      for (const Tensor& each : grad(y, in, {.seed = zeros_like(y), .create_graph = create_graph}))
        CHECK(near(each, zeros_like(each)));
    }
  }
  CHECK(checked > 40);
}

TEST_CASE("a broadcast product's sums leave out the terms whose gradient is zero", "[device]") {
  for (const auto& [whole, part] : std::vector<std::pair<Shape, Shape>>{
           {{5, 3}, {3}}, {{90, 70}, {70}}, {{90, 70}, {90, 1}}, {{900, 6}, {6}}}) {
    const Tensor used = rand(whole) < 0.7;
    const Tensor clean = where(used, randn(whole), 0);
    const auto weights_slope = [](const Inputs& in) {
      return grad(sum(where(in[2], in[0] * in[1], 0)), {in[0], in[1]})[1];
    };
    check_in_every_way(
        weights_slope,
        {where(used, clean, NAN).set_requires_grad(), variable(part, DType::f32), used},
        sum_to(clean, part));

    const Inputs in = {variable(whole), full(part, NAN, DType::f64).set_requires_grad()};
    const Tensor nothing = zeros(whole, DType::f64);
    CHECK(near(grad(in[0] * in[1], in, {.seed = nothing})[0], nothing));
  }
}

TEST_CASE("the product is still differentiated by a gradient that is zero") {
  const Tensor x = tensor({1, 4}, DType::f64).set_requires_grad();
  const Tensor seed = zeros({2}, DType::f64).set_requires_grad();
  const Tensor pulled = grad(sqrt(x) * exp(x), {x}, {.seed = seed, .create_graph = true})[0];
  CHECK(near(grad(sum(pulled), {seed})[0], grad(sum(sqrt(x) * exp(x)), {x})[0]));
  CHECK(near(hessian([](const Tensor& w) { return sum(square(sqrt(w) - 2)); }, x[1]),
             tensor(0.125, DType::f64)));
}
