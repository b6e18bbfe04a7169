#include "support/testing.h"

TEST_CASE("jacobian, vjp and jvp agree with the formula") {
  const Tensor w = randn({2, 3}, DType::f64);
  const Tensor x = randn({3}, DType::f64);
  const auto f = [&](const Inputs& in) { return sin(matmul(w, in[0])); };
  const Tensor expected = expand_dims(cos(matmul(w, x)), 1) * w;
  const Tensor u = randn({2}, DType::f64);
  const Tensor v = randn({3}, DType::f64);

  const NoGrad even_here;
  CHECK(near(jacobian(f, {x})[0], expected, 1e-12));
  CHECK(near(vjp(f, {x}, u).gradients[0], matmul(u, expected), 1e-12));
  const auto [value, tangent] = jvp(f, {x}, {v});
  CHECK(same(value, f({x})));
  CHECK(near(tangent, matmul(expected, v), 1e-12));
  CHECK_FALSE(tangent.requires_grad());
  CHECK(refuses<ShapeError>([&] { jvp(f, {x}, {u}); }, {"jvp", "[2]", "[3]"}));
}

TEST_CASE("hessian and hvp treat each input as independent, even the same tensor twice") {
  const Tensor x = tensor({1, 2}).set_requires_grad();
  const auto f = [](const Inputs& in) { return sum(in[0] * in[0] * in[1]); };
  const auto blocks = hessian(f, {x, x, ones({3})});
  CHECK(same(blocks[0][0], tensor({{2, 0}, {0, 4}})));
  CHECK(same(blocks[1][0], tensor({{2, 0}, {0, 4}})));
  CHECK(same(blocks[1][1], zeros({2, 2})));
  CHECK(same(blocks[2][0], zeros({3, 2})));
  CHECK(same(hvp(f, {x, x}, {tensor({1, 0}), tensor({0, 1})}).gradients[0], tensor({2, 4})));
  CHECK_FALSE(x.grad().defined());
  CHECK(refuses<ShapeError>([&] { hessian([](const Tensor& t) { return t; }, x); },
                            {"not one element"}));
}

TEST_CASE("with create_graph, a Jacobian can be differentiated") {
  const auto f = [](const Inputs& in) {
    return jacobian([](const Tensor& t) { return softmax(t, 0); }, in[0], {.create_graph = true});
  };
  CHECK(gradcheck(f, {variable({3})}));
}

TEST_CASE("a checkpoint gives the plain gradients, for the parameters that it finds too") {
  nn::Sequential block(nn::Linear(4, 8), nn::Tanh(), nn::Dropout(0.5), nn::Linear(8, 4));
  const Tensor x = variable({5, 4}, DType::f32);
  const Tensor outer = exp(x);  // used inside, and depends on the argument
  const auto segment = [&](const Inputs& in) { return block(in[0]) * outer; };
  Inputs wanted = block.parameters();
  wanted.push_back(x);
  int hook_calls = 0;
  x.register_hook([&](const Tensor& /*grad*/) { ++hook_calls; });

  const auto run = [&](const Function& apply) {
    manual_seed(4);
    const Tensor y = sum(square(apply({apply({x})})));
    std::vector<Tensor> results = grad(y, wanted, {.retain_graph = true});
    results.push_back(rand({2}));  // the recomputation must not move the generator
    return results;
  };
  const std::vector<Tensor> plain = run(segment);
  const std::vector<Tensor> checkpointed =
      run([&](const Inputs& in) { return checkpoint(segment, in); });
  for (size_t i = 0; i < plain.size(); ++i) CHECK(near(checkpointed[i], plain[i]));
  CHECK(hook_calls == 2);

  Stepper stepper(sum(checkpoint([&](const Inputs& in) { return block(in[0]); }, {x.detach()})));
  CHECK(stepper.run_to_op("Recompute").finished.size() == 4);
}

TEST_CASE("checkpoints nest, and pass gradcheck by a model's parameters to second order") {
  nn::Linear layer(3, 3);
  const Tensor x = randn({2, 3});
  const auto inner = [&](const Inputs& in) { return tanh(layer(in[0])); };
  const auto loss = [&] {
    return checkpoint([&](const Inputs& in) { return checkpoint(inner, {inner(in)}); }, {x});
  };
  const GradcheckReport report = gradcheck(loss, layer.parameters(), {.order = 2});
  INFO(report);
  CHECK(report);
}

TEST_CASE("a checkpoint keeps none of the values inside it") {
  const Tensor x = variable({1 << 14});
  const auto deep = [](const Inputs& in) {
    Tensor h = in[0];
    for (int i = 0; i < 20; ++i) h = tanh(h);
    return h;
  };
  const int64_t before = live_bytes();
  const Tensor y = checkpoint(deep, {x});
  CHECK(live_bytes() - before < 2 * 8 * x.numel());
}

TEST_CASE("a checkpoint whose segment has changed throws") {
  double scale = 2;
  const Tensor y =
      sum(checkpoint([&](const Inputs& in) { return in[0] * scale; }, {variable({3})}));
  scale = 3;
  CHECK(refuses<TapeError>([&] { y.backward(); }, {"Recompute", "another result"}));
}

TEST_CASE("a checkpoint notices a change that keeps the result's size") {
  Tensor order = tensor({1, 2, 3});
  const Tensor y = sum(
      checkpoint([&](const Inputs& in) { return in[0] * order; }, {ones({3}).set_requires_grad()}));
  {
    const NoGrad off;
    order.assign(tensor({3, 2, 1}));
  }
  CHECK(refuses<TapeError>([&] { y.backward(); }, {"another result"}));
}

TEST_CASE("inside a checkpoint, += and grad mean what they mean outside") {
  const auto residual = [](const Inputs& in) {
    Tensor h = sin(in[0]);
    const Tensor before = h;
    h += grad(sum(h), {in[0]}, {.create_graph = true})[0];
    return h * before;
  };
  const Tensor x = variable({3});
  CHECK(same(checkpoint(residual, {x}), residual({x})));
  CHECK(near(grad(sum(checkpoint(residual, {x})), {x})[0], grad(sum(residual({x})), {x})[0]));
}

TEST_CASE("recompute tells every mask of eight elements from every other") {
  const Tensor x = ones({8}).set_requires_grad();
  int bits = 0;
  const auto masked = [&](const Inputs& in) {
    std::vector<float> mask(8);
    for (size_t i = 0; i < mask.size(); ++i) mask[i] = static_cast<float>(bits >> i & 1);
    return in[0] * from_vector(mask);
  };
  for (const int first : {0b00001001, 0b01101001}) {
    for (int second = 0; second < 256; ++second) {
      bits = first;
      const Tensor y = sum(recompute(masked, {x}));
      bits = second;
      CHECK(refuses<TapeError>([&] { y.backward(); }) == (first != second));
    }
  }
}
