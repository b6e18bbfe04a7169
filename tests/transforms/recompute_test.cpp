// What a recomputed segment may and may not change between its two runs.
#include <thread>

#include "support/testing.h"

TEST_CASE(
    "a segment that reads another tensor in its second run is refused, even behind a gate of 0") {
  const std::vector<Tensor> gates = {zeros({1}).set_requires_grad(),
                                     zeros({1}).set_requires_grad()};
  Tensor w;
  Tensor x = ones({1});
  for (const Tensor& each : gates) {
    w = each;
    x = checkpoint([&](const Inputs& in) { return in[0] + w * tanh(in[0]); }, {x});
  }
  CHECK(refuses<TapeError>([&] { sum(x).backward(); }, {"another tensor", "by value"}));

  x = ones({1});
  for (const Tensor& each : gates)
    x = checkpoint([each](const Inputs& in) { return in[0] + each * tanh(in[0]); }, {x});
  for (const Tensor& gradient : grad(sum(x), gates)) CHECK(near(gradient, tensor({0.761594})));

  double shift = 0;
  const Tensor y =
      recompute([&](const Inputs& in) { return gates[0] * tanh(in[0] + shift); }, {ones({1})});
  shift = 1;
  CHECK(refuses<TapeError>([&] { sum(y).backward(); }, {"has changed"}));
}

TEST_CASE("a segment may make leaves of its own, and parameters may be frozen between its runs") {
  const Tensor x = variable({3}, DType::f32);
  const auto slope = [](const Inputs& in) {
    const Tensor t = ones({3}).set_requires_grad();
    return grad(sum(sin(t * in[0])), {t}, {.create_graph = true})[0];
  };
  CHECK(near(grad(sum(recompute(slope, {x})), {x})[0], grad(sum(slope({x})), {x})[0]));

  nn::Linear layer(3, 3);
  const auto segment = [&](const Inputs& in) { return tanh(layer(in[0])); };
  const Tensor expected = grad(sum(segment({x})), {x})[0];
  const Tensor trained = sum(recompute(segment, {x}));
  layer.freeze();
  const Tensor frozen = sum(recompute(segment, {x}));
  CHECK(near(grad(trained, {x})[0], expected));
  layer.unfreeze();
  CHECK(near(grad(frozen, {x})[0], expected));
}

TEST_CASE("a segment gives the same bits again on any view of borrowed memory") {
  std::vector<float> memory = randn({29, 41}).to_vector<float>();
  const Tensor all = borrow(std::span(memory), {29, 41});
  const Tensor w = variable({}, DType::f32);
  const auto segment = [&](const Inputs& in) { return w * sum(in[0]) + sum(sum(in[0], 1) * w); };
  for (const Tensor& view :
       {slice(all, 1, 0, 37), slice(all, 1, 1, 41, 3), transpose(slice(all, 1, 2, 9), 0, 1),
        slice(all, 0, 0, 29, 2), broadcast_to(slice(all, 1, 4, 5), {29, 33})}) {
    CAPTURE(view.shape(), view.strides());
    CHECK(same(grad(recompute(segment, {view}), {w})[0], grad(segment({view}), {w})[0]));
  }
}

TEST_CASE("a segment may keep what its first run made") {
  const Tensor w = variable({2, 2}, DType::f32);
  Tensor turned;
  const auto segment = [&](const Inputs& in) {
    if (!turned.defined()) turned = transpose(w, 0, 1);
    return matmul(in[0], turned);
  };
  CHECK(same(grad(sum(recompute(segment, {ones({1, 2})})), {w})[0], ones({2, 2})));
}

TEST_CASE("threads recompute over shared parameters, and a retained gradient is freed") {
  nn::Linear layer(3, 3);
  const auto step = [&](bool create_graph) {
    Tensor h = layer(ones({2, 3})).retain_grad();
    h += recompute([&](const Inputs& in) { return tanh(layer(in[0])); }, {h});
    sum(h * h).backward({.create_graph = create_graph});
  };
  const int64_t before = live_bytes();
  step(true);
  const Tensor once = clone(layer.weight.grad().detach());
  layer.zero_grad();
  const auto train = [&] {
    for (int i = 0; i < 50; ++i) step(false);
  };
  std::thread other(train);
  train();
  other.join();
  CHECK(near(layer.weight.grad(), 100 * once));
  layer.zero_grad();
  CHECK(live_bytes() - before < 1024);  // `once`
}
