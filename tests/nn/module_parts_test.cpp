#include "support/fixtures.h"

namespace {

nn::Sequential two_storeys() {
  return nn::Sequential(nn::Linear(3, 4), nn::Sequential(nn::BatchNorm1d(4), nn::Linear(4, 2)));
}

template <class Named>
std::vector<std::string> paths_in(const Named& named) {
  std::vector<std::string> paths;
  paths.reserve(named.size());
  for (const auto& entry : named) paths.push_back(entry.first);
  return paths;
}

using Paths = std::vector<std::string>;

// weight + up * down
struct LowRank : nn::Layer {
  Tensor up = parameter("up", randn({4, 1}));
  Tensor down = parameter("down", randn({1, 3}));
  Tensor forward(const Tensor& weight) override { return weight + matmul(up, down); }
};

}  // namespace

TEST_CASE("a module lists its parts, and finds them by type") {
  nn::Sequential net = two_storeys();
  CHECK(net.children() == std::vector<nn::Module*>{&net[0], &net[1]});
  CHECK(paths_in(net.named_modules()) == Paths{"", "0", "1", "1.0", "1.1"});
  CHECK(paths_in(net.named_modules<nn::Linear>()) == Paths{"0", "1.1"});
  CHECK(paths_in(net.named_buffers()) ==
        Paths{"1.0.running_mean", "1.0.running_var", "1.0.num_batches_tracked"});
  net.apply<nn::Linear>([](nn::Linear& layer) { layer.bias.assign(3); });
  CHECK(same(net.get_parameter("1.1.bias").detach(), full({2}, 3.0)));
  CHECK(refuses<ValueError>([&] { net.get_parameter("0.wieght"); }, {"0.weight"}));
  CHECK(refuses<ValueError>([&] { net.at<nn::Linear>(1); }, {"is a Sequential, not a Linear"}));

  const Tensor extra = variable({1});
  CHECK(nn::parameters_of(net, net[0], extra).size() == net.parameters().size() + 1);
}

TEST_CASE("a replaced layer takes the old one's path and mode, even in a compiled function") {
  nn::Sequential net = two_storeys();
  net.eval();
  const auto compiled = compile(net);
  const Tensor x = randn({5, 3});
  for (int call = 0; call < 3; ++call) compiled(x);
  const nn::Linear& head = net.replace(1, nn::Linear(4, 7));
  CHECK_FALSE(head.is_training());
  CHECK(paths_in(net.named_parameters()) == Paths{"0.weight", "0.bias", "1.weight", "1.bias"});
  CHECK(near(compiled(x), linear(net[0](x), head.weight, head.bias)));

  nn::ModuleList<> list(2, [] { return nn::Linear(1, 1); });
  list.replace(0, nn::PReLU());
  CHECK(list.at<nn::PReLU>(0).weight.is_same(list.get_parameter("0.weight")));
  CHECK(refuses<IndexError>([&] { list.replace(2, nn::PReLU()); }));
}

TEST_CASE("hooks see and replace a module's input and output, until they are removed") {
  nn::Sequential net(nn::Identity(), nn::Lambda([](const Tensor& x) { return x + 1; }));
  const auto compiled = compile(net);
  for (int call = 0; call < 3; ++call) compiled(tensor(1.0));

  std::vector<double> seen;
  const int before = net[1].register_forward_pre_hook([](const Tensor& x) { return 10 * x; });
  const int after = net[1].register_forward_hook(
      [&](const Tensor& x, const Tensor& y) { seen = {x.item<double>(), y.item<double>()}; });
  for (int call = 0; call < 4; ++call) {
    CHECK(compiled(tensor(1.0 * call)).item<double>() == 10 * call + 1);
    CHECK(seen == std::vector{10.0 * call, 10.0 * call + 1});
  }
  net[1].remove_hook(before);
  net[1].remove_hook(after);
  CHECK(compiled(tensor(1.0)).item<double>() == 2);
  CHECK(refuses<ValueError>([&] { net[1].remove_hook(after); }, {"no hook"}));
}

TEST_CASE("a model is copied or averaged into another, with its integer buffers") {
  nn::Sequential net = two_storeys();
  nn::Sequential average = two_storeys();
  average.copy_from(net);
  const auto follow = compile([&] { average.average_from(net, 0.25); });
  for (int step = 1; step <= 4; ++step) {
    net(randn({8, 3}));
    net.get_parameter("0.weight").assign(randn({4, 3}));
    const TensorMap before = clone(average.state_dict());
    follow();
    for (const auto& [key, value] : net.state_dict()) {
      INFO(key);
      CHECK(near(average.state_dict().at(key),
                 is_floating(value.dtype()) ? 0.75 * before.at(key) + 0.25 * value : value));
    }
  }
  CHECK(follow.stats().replays == 3);

  const Tensor kept = clone(average.get_parameter("0.weight").detach());
  net.at<nn::Sequential>(1).replace(1, nn::Linear(4, 5));
  CHECK(refuses<ShapeError>([&] { average.copy_from(net); }, {"1.1.weight", "[2, 4]", "[5, 4]"}));
  CHECK(refuses<ValueError>([&] { average.copy_from(net[0]); }, {"0.weight"}));
  CHECK(refuses<ValueError>([&] { average.average_from(average, 2); }, {"0 .. 1"}));
  CHECK(same(average.get_parameter("0.weight").detach(), kept));
}

TEST_CASE("a transform on a parameter trains, is saved beside it, and merges into it") {
  nn::Sequential net(nn::Linear(3, 4));
  const Tensor x = randn({2, 3});
  const Tensor weight = net.get_parameter("0.weight");
  const LowRank& extra = net.attach("0.weight", LowRank());
  const Tensor y = net(x);
  CHECK(near(y, linear(x, weight + matmul(extra.up, extra.down), net.get_parameter("0.bias"))));
  CHECK(paths_in(net.state_dict()) == Paths{"0.bias", "0.weight", "0.weight_down", "0.weight_up"});
  sum(y).backward();
  CHECK(norm(extra.up.grad()).item<double>() > 0);
  CHECK(refuses<ValueError>([&] { nn::weight_norm(net, "0.weight"); }, {"merge()"}));

  net.merge("0.weight");
  CHECK(net.parameters().size() == 2);
  CHECK(near(net(x), y));
  CHECK(refuses<ValueError>([&] { net.merge("0.weight"); }, {"no transform"}));
}

TEST_CASE("a transform that a module's forward passes by is refused") {
  struct Direct : nn::Layer {
    Tensor weight = parameter("weight", ones({2, 2}));
    Tensor forward(const Tensor& x) override { return matmul(x, weight); }
  } direct;
  nn::weight_norm(direct);
  CHECK(refuses<ValueError>([&] { direct(ones({2})); }, {"value_of(weight)"}));
}

TEST_CASE("weight norm and spectral norm load PyTorch's keys, and agree with it") {
  nn::Conv1d convolution(2, 3, 2);
  const Tensor x = randn({2, 2, 4});
  const Tensor plain = convolution(x);
  nn::weight_norm(convolution);
  CHECK(near(convolution(x), plain));
  agrees_with_pytorch(std::move(convolution), load_fixture("everyday", "weight_norm"));

  nn::ConvTranspose1d transposed(2, 3, 2);
  nn::spectral_norm(transposed, "weight", {.iterations = 2});
  agrees_with_pytorch(std::move(transposed), load_fixture("everyday", "spectral_norm"));
}

TEST_CASE("the small layers and the decoder block agree with PyTorch") {
  agrees_with_pytorch(nn::PReLU(3), load_fixture("everyday", "prelu"));
  agrees_with_pytorch(nn::InstanceNorm(3, {.affine = true}),
                      load_fixture("everyday", "instance_norm"));
  agrees_with_pytorch(nn::ConvTranspose1d(4, 2, 3, {2, 1, 1, 2, 2}),
                      load_fixture("everyday", "transposed"));
  agrees_with_pytorch(nn::Upsample({2, 3}, {Interpolation::bilinear}),
                      load_fixture("everyday", "upsample"));
  for (const bool norm_first : {false, true}) {
    nn::TransformerDecoderLayerOptions options;
    options.dim_feedforward = 6;
    options.dropout = 0;
    options.batch_first = options.causal = true;
    options.norm_first = norm_first;
    nn::TransformerDecoderLayer block(4, 2, options);
    agrees_with_pytorch(block,
                        load_fixture("everyday", norm_first ? "decoder_norm_first" : "decoder"),
                        [&](const Inputs& in) { return block(in[0], in[1]); });
  }
}

TEST_CASE("Dropout2d drops whole channels") {
  nn::Sequential net(nn::Unflatten(1, {50, 2, -1}), nn::Dropout2d(0.75));
  const Tensor y = net(ones({40, 300}));
  CHECK(same(min(y, {2, 3}), max(y, {2, 3})));
  CHECK(same(unique(y).values, tensor({0.0, 4.0})));
  CHECK(near(mean(y), tensor(1.0), 0.1));
  net.eval();
  CHECK(same(net(ones({1, 300})), ones({1, 50, 2, 3})));
}

TEST_CASE("a module goes into jacobian and vmap as it is") {
  nn::Linear layer(3, 2);
  CHECK(near(jacobian(layer, randn({3})), layer.weight));
  const Tensor x = randn({5, 3});
  CHECK(near(vmap(layer)(x), layer(x)));
}
