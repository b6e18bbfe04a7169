#include "support/testing.h"

TEST_CASE("functional_call gives gradients to the values, and leaves the module as it was") {
  nn::Sequential net(nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Tanh(), nn::Linear(4, 1));
  net.to(DType::f64);
  const TensorMap before = clone(net.state_dict());
  const Tensor x = randn({5, 3}, DType::f64);
  const auto f = [&](const Inputs& in) {
    return nn::functional_call(net, {{"0.weight", in[0]}, {"3.bias", in[1]}}, x);
  };
  const Tensor weight = variable({4, 3}), bias = variable({1});
  CHECK(gradcheck(f, {weight, bias}, {.order = 2}));
  const Tensor y = f({weight, bias});
  sum(y).backward();
  CHECK_FALSE(net.get_parameter("0.weight").grad().defined());
  CHECK(net.get_parameter("3.weight").grad().defined());
  CHECK(near(nn::functional_call(net, net.state_dict(), x).detach(),
             nn::functional_call(net, {}, [&] { return net(x); })));
  for (const auto& [key, values] : net.state_dict()) CHECK(same(values, before.at(key)));

  const Tensor mean = zeros({4}, DType::f64);
  nn::functional_call(net, {{"1.running_mean", mean}}, x);
  CHECK(any(not_equal(mean, 0)).item<bool>());

  CHECK(near(vmap(f)(Inputs{stack({2 * weight, weight}), stack({bias, bias})})[1], y));
  const auto compiled = compile(f);
  const NoGrad off;
  for (int call = 1; call < 6; ++call)
    CHECK(near(compiled(Inputs{weight * call, bias}), f({weight * call, bias})));
}

TEST_CASE("a hypergradient goes through a step of learning") {
  nn::Linear layer(2, 1, {.bias = false});
  layer.to(DType::f64);
  const Tensor x = randn({6, 2}, DType::f64), y = randn({6, 1}, DType::f64);
  const Tensor rate = full({}, 0.1, DType::f64).set_requires_grad();
  const auto adapted = [&] {
    const Tensor slope = grad(mse_loss(layer(x), y), {layer.weight}, {.create_graph = true})[0];
    return TensorMap{{"weight", layer.weight - rate * slope}};
  };
  const auto outer = [&] { return mse_loss(nn::functional_call(layer, adapted(), x), y); };
  CHECK(gradcheck(outer, {rate, layer.weight}));

  // A pass from inside the call meets the module's own weight, as the inner step saved it.
  const Tensor expected = grad(outer(), {layer.weight})[0];
  nn::functional_call(layer, adapted(), [&] { mse_loss(layer(x), y).backward(); });
  CHECK(near(layer.weight.grad(), expected, 1e-12));
}

TEST_CASE("functional_call takes the module's own tensors in other places, and tied ones once") {
  nn::Sequential net(nn::Linear(2, 2, {.bias = false}), nn::Linear(2, 2, {.bias = false}));
  const Tensor a = net.get_parameter("0.weight"), b = net.get_parameter("1.weight");
  const Tensor x = randn({3, 2});
  CHECK(near(nn::functional_call(net, {{"0.weight", b}, {"1.weight", transpose(a, 0, 1)}}, x),
             matmul(linear(x, b), a)));

  net.at<nn::Linear>(1).weight = a;
  CHECK(near(nn::functional_call(net, {{"1.weight", b}}, x), linear(linear(x, b), b)));
  CHECK(refuses<ValueError>(
      [&] { nn::functional_call(net, {{"0.weight", a}, {"1.weight", b}}, x); }, {"tied"}));
  CHECK(refuses<ValueError>([&] { nn::functional_call(net, {{"0.wieght", b}}, x); }, {"0.weight"}));
  CHECK(refuses<ShapeError>([&] { nn::functional_call(net, {{"0.weight", x}}, x); }, {"[3, 2]"}));
  CHECK(refuses<ShapeError>([&] { nn::functional_call(net, {{"0.weight", b}}, ones({7})); }));
  CHECK(near(net(x), linear(linear(x, a), a)));
}

TEST_CASE("a member that is bound anew is the parameter everywhere") {
  nn::Sequential net(nn::Linear(2, 2, {.bias = false}), nn::BatchNorm1d(2));
  const optim::SGD holds_the_old(net.parameters());
  auto& layer = net.at<nn::Linear>(0);
  const Tensor weight = eye(2), bias = ones({2}), mean = full({2}, 3);
  layer.weight = weight;
  layer.bias = bias;
  net.at<nn::BatchNorm1d>(1).running_mean = mean;
  sum(layer(ones({2}))).backward();
  CHECK(same(weight.grad(), ones({2, 2})));
  CHECK(net.get_parameter("0.weight").is_same(weight));
  CHECK(net.get_parameter("0.bias").is_same(bias));
  CHECK(same(net.state_dict().at("1.running_mean"), mean));
  layer.bias = Tensor();
  CHECK_FALSE(net.state_dict().contains("0.bias"));
}
