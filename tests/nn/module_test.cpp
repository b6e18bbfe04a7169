#include <sstream>

#include "support/testing.h"

namespace {

using ModulePaths = std::vector<std::string>;

struct ScaledNet : nn::Layer {
  nn::Linear& hidden = add("hidden", nn::Linear(3, 4));
  nn::Linear& out = add("out", nn::Linear(4, 2, {.bias = false}));
  Tensor scale = parameter("scale", ones({}));
  Tensor calls = buffer("calls", zeros({}, DType::i64));
  Tensor shift = buffer("shift", zeros({2}));

  Tensor forward(const Tensor& x) override {
    calls += 1;
    return scale * out(tanh(hidden(x))) + shift;
  }
};

struct TinyLanguageModel : nn::Layer {
  nn::Embedding& embedding = add("embedding", nn::Embedding(300, 4));
  nn::Linear& head = add("head", nn::Linear(4, 300));

  Tensor forward(const Tensor& ids) override { return head(embedding(ids)); }
};

struct OpenModule : nn::Module {
  using Module::add, Module::buffer, Module::parameter;
};

ModulePaths paths_of(const auto& entries) {
  ModulePaths paths;
  for (const auto& [path, value] : entries) paths.push_back(path);
  return paths;
}

}  // namespace

TEST_CASE("a module lists its own parameters, then its children's, and saves its buffers too") {
  const ScaledNet net;
  CHECK(paths_of(net.named_parameters()) ==
        ModulePaths{"scale", "hidden.weight", "hidden.bias", "out.weight"});
  CHECK(paths_of(net.state_dict()) ==
        ModulePaths{"calls", "hidden.bias", "hidden.weight", "out.weight", "scale", "shift"});
  CHECK(net.parameters()[1].is_same(net.hidden.weight));
  CHECK(net.parameter_count() == 25);
  CHECK_FALSE(net.shift.requires_grad());
}

TEST_CASE("a module can be moved but not copied, and its references survive") {
  STATIC_REQUIRE_FALSE(std::is_copy_constructible_v<ScaledNet>);
  auto original = std::make_unique<ScaledNet>();
  const Tensor x = randn({2, 3});
  const Tensor expected = (*original)(x);
  ScaledNet moved = std::move(*original);
  original.reset();
  CHECK(same(moved(x), expected));
}

TEST_CASE("a module refuses names that are empty, dotted or taken, and integer parameters") {
  OpenModule module;
  module.parameter("a", ones({1}));
  CHECK(refuses<ValueError>([&] { module.buffer("a", ones({1})); }, {"\"a\"", "twice"}));
  CHECK(refuses<ValueError>([&] { module.add("b.c", nn::ReLU()); }, {"b.c", "dot"}));
  CHECK(refuses<ValueError>([&] { module.parameter("", ones({1})); }, {"empty"}));
  CHECK(refuses<DTypeError>([&] { module.parameter("d", arange(2)); }, {"int64"}));
  CHECK(paths_of(module.state_dict()) == ModulePaths{"a"});
}

TEST_CASE("a parameter made from a result or an expanded view is a leaf that can be written") {
  OpenModule module;
  CHECK(module.parameter("result", variable({2}) * 2).is_leaf());
  const Tensor wide = module.parameter("wide", expand(ones({1}), {2}));
  module.buffer("kept", expand(ones({1}), {2}));
  const Tensor values = tensor({1, 2});
  module.load_state_dict({{"result", values}, {"wide", values}, {"kept", values}});
  CHECK(same(wide, values));
}

TEST_CASE("a state dict is live, and its clone restores the module") {
  ScaledNet net;
  const TensorMap live = net.state_dict();
  const TensorMap snapshot = clone(live);
  net.scale.assign(5);
  net(zeros({3}));
  CHECK(live.at("scale").item<double>() == 5);
  CHECK_FALSE(live.at("scale").requires_grad());
  net.load_state_dict(snapshot);
  CHECK(net.scale.item<double>() == 1);
  CHECK(net.calls.item<int>() == 0);
}

TEST_CASE("load_state_dict lists every fault, and loads nothing") {
  ScaledNet net;
  TensorMap state = ScaledNet().state_dict();
  state.erase("scale");
  state["shift"] = zeros({3});
  state["extra"] = zeros({1});
  const Tensor before = clone(net.hidden.weight);
  CHECK(refuses<ValueError>([&] { net.load_state_dict(state); },
                            {"missing: \"scale\"", "\"shift\" is [3]", "unexpected: \"extra\""}));
  CHECK(same(net.hidden.weight, before));
}

TEST_CASE("a cast converts floating parameters, gradients and buffers under their handles") {
  ScaledNet net;
  const Tensor x = randn({5, 3});
  const Tensor y = net(x);
  sum(y).backward();
  net.to(DType::f64);
  CHECK(net.hidden.weight.grad().dtype() == DType::f64);
  CHECK(net.shift.dtype() == DType::f64);
  CHECK(net.calls.dtype() == DType::i64);
  CHECK(near(net(x), cast(y, DType::f64)));
  CHECK(gradcheck([&] { return net(x); }, net.parameters()));
  net.zero_grad();
  CHECK_FALSE(net.hidden.weight.grad().defined());
  CHECK(refuses<DTypeError>([&] { net.to(DType::i32); }, {"int32"}));
}

TEST_CASE("train and eval reach every module below") {
  ScaledNet net;
  CHECK(net.out.is_training());
  net.eval();
  CHECK_FALSE(net.out.is_training());
  net.train();
  CHECK(net.out.is_training());
}

TEST_CASE("a frozen module loses its gradients and stands still until it is unfrozen") {
  ScaledNet net;
  optim::AdamW adam(net.parameters(), {.lr = 0.1});
  const auto moves = [&](const Tensor& parameter) {
    const Tensor before = clone(parameter);
    sum(net(randn({5, 3}))).backward();
    adam.step();
    return !allclose(parameter, before);
  };
  CHECK(moves(net.hidden.weight));
  net.hidden.freeze();
  CHECK_FALSE(moves(net.hidden.weight));
  CHECK_FALSE(net.hidden.weight.grad().defined());
  CHECK(moves(net.out.weight));
  net.unfreeze();
  CHECK(moves(net.hidden.weight));
}

TEST_CASE("a tied weight is one parameter with both gradients, and is saved under both names") {
  TinyLanguageModel tied;
  tied.tie(tied.head.weight, tied.embedding.weight);
  tied.tie(tied.head.weight, tied.embedding.weight);
  CHECK(paths_of(tied.named_parameters()) == ModulePaths{"embedding.weight", "head.bias"});
  CHECK(tied.parameter_count() == 1500);

  TinyLanguageModel apart;
  apart.load_state_dict(tied.state_dict());
  const Tensor ids = tensor({1, 7, 1}, DType::i64);
  for (TinyLanguageModel* model : {&tied, &apart}) {
    model->to(DType::f64);
    cross_entropy((*model)(ids), ids + 1).backward();
  }
  CHECK(near(tied.head.weight.grad(), apart.head.weight.grad() + apart.embedding.weight.grad()));
}

TEST_CASE("tying a copy of the member works in spool's modules, and is reported in others") {
  TinyLanguageModel model;
  Tensor copy = model.head.weight;
  model.tie(copy, model.embedding.weight);
  CHECK(model.head.weight.is_same(model.embedding.weight));

  struct Own : nn::Module {
    Tensor a = parameter("a", ones({2})), b = parameter("b", ones({2}));
  } own;
  copy = own.a;
  own.tie(copy, own.b);
  CHECK(refuses<TapeError>([&] { sum(own.a).backward(); }, {"tie", "copy"}));
}

TEST_CASE("tie refuses tensors that cannot stand for each other") {
  TinyLanguageModel model;
  Tensor& weight = model.head.weight;
  Tensor stranger = variable({300, 4});
  CHECK(refuses<ValueError>([&] { model.tie(stranger, weight); }, {"no parameter"}));
  CHECK(refuses<ShapeError>([&] { model.tie(weight, model.head.bias); }, {"[300, 4]", "[300]"}));
  CHECK(refuses<DTypeError>([&] { model.tie(weight, stranger); }, {"float64"}));
  CHECK(refuses<ValueError>([&] { model.tie(weight, weight * 2); }, {"result"}));
  CHECK(model.parameters().size() == 3);
  model.tie(weight, model.embedding.weight);
  CHECK(refuses<ValueError>([&] { model.tie(weight, zeros({300, 4})); }, {"already"}));
}

TEST_CASE("the summary shows each module's type, shapes and count, and a tied weight once") {
  TinyLanguageModel model;
  model.tie(model.head.weight, model.embedding.weight);
  model.embedding.freeze();
  const std::string expected =
      "Module     Type               Parameters  Shapes\n"
      "           TinyLanguageModel       1,500\n"
      "embedding  Embedding               1,200  weight [300, 4] frozen\n"
      "head       Linear                    300  weight tied to embedding.weight, bias [300]\n"
      "1,500 parameters, 300 trainable";
  CHECK(model.summary() == expected);
  CHECK(fmt::format("{}", model) == expected);
  CHECK((std::ostringstream() << model).str() == expected);
  CHECK(
      contains(nn::ModuleList<ScaledNet>(1, [] { return ScaledNet(); }).summary(), " ModuleList "));
}

TEST_CASE("Sequential runs its layers in order, and names them by their places") {
  nn::Sequential net(nn::Linear(3, 4), nn::Tanh());
  nn::Sequential& tail = net.append(nn::Sequential(nn::Linear(4, 2, {.bias = false})));
  const Tensor x = randn({5, 3});
  CHECK(net.size() == 3);
  CHECK(same(net(x), tail(tanh(net[0](x)))));
  CHECK(paths_of(net.named_parameters()) == ModulePaths{"0.weight", "0.bias", "2.0.weight"});
  CHECK(same(nn::Sequential()(x), x));
  CHECK(refuses<IndexError>([&] { net[3]; }, {"Sequential", "layer 3"}));
}

TEST_CASE("a ModuleList holds separate modules for its owner to walk through") {
  STATIC_REQUIRE(std::forward_iterator<decltype(nn::ModuleList<>().begin())>);
  OpenModule owner;
  auto& layers =
      owner.add("layers", nn::ModuleList<nn::Linear>(2, [] { return nn::Linear(2, 2); }));
  const Tensor x = randn({2});
  Tensor y = x;
  for (nn::Linear& layer : layers) y = layer(y);
  CHECK(same(y, layers[1](layers[0](x))));
  CHECK_FALSE(allclose(layers[0].weight, layers[1].weight));
  CHECK(owner.state_dict().contains("layers.1.bias"));
  CHECK(std::as_const(layers).begin()->weight.is_same(layers[0].weight));
  CHECK(refuses<IndexError>([&] { layers[2]; }, {"ModuleList", "module 2"}));

  nn::ModuleList<> mixed;
  mixed.append(nn::ReLU());
  mixed.append(nn::Tanh());
  CHECK(same(mixed[1](x), tanh(x)));
}
