#include "support/testing.h"

namespace {

// One of each layer that LoRA has a way for, and one that it has none for.
struct Assorted : nn::Layer {
  nn::Embedding& table = add("table", nn::Embedding(7, 4));
  nn::MultiheadAttention& attend = add("attend", nn::MultiheadAttention(4, 2));
  nn::Linear& turned = add("turned", nn::Linear(4, 6, {.inputs_first = true}));
  nn::Conv1d& line = add("line", nn::Conv1d(3, 3, 3));
  nn::Conv2d& plane = add("plane", nn::Conv2d(2, 3, 3, {.stride = {2, 1}, .padding = 1}));

  Tensor forward(const Tensor& ids) override {
    return table.scores(plane(line(turned(attend(table(ids))))));
  }
};

const std::vector<std::string> assorted_weights = {"table", "in_proj_weight", "turned",
                                                   "line.weight", "plane"};

}  // namespace

TEST_CASE("LoRA starts as the model, trains alone, is saved alone, and merges") {
  Assorted net;
  Assorted other;
  other.copy_from(net);
  const Tensor ids = randint(0, 7, {2, 3});
  const Tensor before = net(ids).detach();
  CHECK(refuses<ValueError>([&] { nn::add_lora(net, {"table", "turnd"}); }, {"turned"}));
  CHECK(nn::add_lora(net, assorted_weights, {.rank = 2, .alpha = 3}).size() == 5);
  CHECK(near(net(ids), before));

  optim::Adam adam(net.parameters(), {.lr = 0.05});
  for (int step = 0; step < 3; ++step) {
    adam.zero_grad();
    sum(square(net(ids) - 1)).backward();
    adam.step();
  }
  const Tensor tuned = net(ids).detach();
  CHECK_FALSE(near(tuned, before, 0.01));
  TensorMap updates = clone(nn::lora_state_dict(net));
  CHECK(updates.size() == 15);
  CHECK(updates.at("turned.weight_lora_a").shape() == Shape{2, 4});

  TensorMap broken = updates;
  broken.erase("turned.weight_lora_b");
  CHECK(refuses<ValueError>([&] { nn::load_lora(other, broken); }, {"turned.weight_lora_b"}));
  CHECK(nn::lora_state_dict(other).empty());
  nn::load_lora(other, updates);
  CHECK(same(other(ids).detach(), tuned));
  nn::merge_lora(other);
  CHECK(other.state_dict().size() == Assorted().state_dict().size());
  CHECK(near(other(ids), tuned));
}

TEST_CASE("LoRA forms no update in training, and stays float32 on 16-bit weights") {
  nn::Linear layer(1000, 1000);
  layer.to(DType::bf16);
  nn::add_lora(layer, {"weight"}, {.rank = 1});
  const int64_t before = live_bytes();
  const Tensor y = layer(variable({1, 1000}, DType::f32));
  CHECK(live_bytes() - before < 100'000);
  sum(y).backward();
  CHECK(layer.get_parameter("weight_lora_b").grad().dtype() == DType::f32);
  CHECK_FALSE(layer.weight.grad().defined());
}

TEST_CASE("a module is built without weights, and takes a state's memory over") {
  Assorted trained;
  const Tensor ids = randint(0, 7, {2, 3});
  const auto empty = [] {
    const nn::WithoutWeights guard;
    return Assorted();
  };
  const uint64_t draws = current_generator().state().counter;
  Assorted copied = empty();
  Assorted shared = empty();
  CHECK(current_generator().state().counter == draws);
  CHECK(all(isnan(copied(ids))).item<bool>());
  copied.load_state_dict(trained.state_dict());
  shared.load_state_dict(trained.state_dict(), {.take_over = true});
  CHECK(same(copied(ids), trained(ids)));
  trained.table.weight.assign(0.5);
  CHECK(same(shared(ids), trained(ids)));
  CHECK_FALSE(same(copied.table.weight, trained.table.weight));

  const int64_t before = live_bytes();
  const nn::WithoutWeights guard;
  const nn::LSTM large(2000, 2000, {.bias = false});
  CHECK(live_bytes() - before < 10'000);
}

TEST_CASE("keys that differ by a prefix get the call that mends them") {
  Assorted net;
  const TensorMap wrapped = rename_prefix(net.state_dict(), "", "module.model.");
  CHECK(refuses<ValueError>([&] { net.load_state_dict(wrapped); },
                            {R"(rename_prefix(state, "module.model.", ""))"}));
  CHECK(net.load_state_dict(rename_prefix(wrapped, "module.model.")).missing.empty());
  nn::Sequential outer(Assorted{});
  CHECK(refuses<ValueError>([&] { outer.load_state_dict(net.state_dict()); },
                            {R"(rename_prefix(state, "", "0."))"}));
  CHECK(refuses<ValueError>([&] { rename_prefix(net.state_dict(), "line.", "plane."); },
                            {"plane.bias"}));
}

TEST_CASE("chosen keys are read from a file, or from the shards of an index") {
  const TemporaryFolder folder;
  save_safetensors(folder.path("one"), {{"a", arange(3)}, {"b", arange(4)}, {"c", arange(5)}});
  save_safetensors(folder.path("two"), {{"d", arange(6)}});
  const auto index = [&](const std::string& places) {
    return folder.write("index.json", R"({"weight_map": {)" + places + "}}");
  };
  const std::string path = index(R"("a": "one", "c": "one", "d": "two")");
  CHECK(load_safetensors(path).size() == 3);
  const TensorMap some =
      load_safetensors_with(path, {.wanted = [](const std::string& key) { return key > "a"; }});
  CHECK(some.size() == 2);
  CHECK(same(some.at("c"), arange(5)));

  CHECK(
      refuses<FileError>([&] { load_safetensors(index(R"("d": "one")")); }, {"\"d\"", "does not"}));
  for (const std::string& outside : {folder.path("one"), std::string("../one"), std::string("..")})
    CHECK(refuses<FileError>([&] { load_safetensors(index(R"("a": ")" + outside + "\"")); },
                             {"own folder"}));
}

TEST_CASE("taking over keeps the module's own ties, and stales what an op has saved") {
  const auto pair = [](bool tied) {
    nn::Sequential net(nn::Embedding(3, 2), nn::Linear(2, 3, {.bias = false}));
    if (tied) net.tie(net.at<nn::Linear>(1).weight, net.at<nn::Embedding>(0).weight);
    return net;
  };
  nn::Sequential tied = pair(true);
  nn::Sequential apart = pair(false);
  const Tensor earlier = sum(apart(arange(3)));
  apart.load_state_dict(tied.state_dict(), {.take_over = true});
  CHECK(refuses<TapeError>([&] { earlier.backward(); }, {"Linear"}));
  apart.get_parameter("1.weight").assign(0);
  CHECK(norm(apart.get_parameter("0.weight")).item<double>() > 0);
  CHECK(refuses<ValueError>([&] { nn::add_lora(tied, {"0"}); }, {"tied"}));

  const nn::WithoutWeights guard;
  nn::Sequential late = pair(true);
  CHECK(refuses<ValueError>([&] { late.copy_from(tied); }, {"WithoutWeights"}));
  CHECK(refuses<ValueError>([&] { optim::Adam(late.parameters()); }, {"WithoutWeights"}));
  late.load_state_dict(tied.state_dict());
  CHECK(late.parameters().size() == 1);
  CHECK(same(late(arange(3)), tied(arange(3))));
}

TEST_CASE("loading an adapter freezes the rest, and merging one into 16 bits keeps it") {
  nn::Linear tuned(1, 1), fresh(1, 1);
  nn::add_lora(tuned, {"weight"}, {.rank = 1, .alpha = 1});
  tuned.get_parameter("weight_lora_a").assign(1);
  tuned.get_parameter("weight_lora_b").assign(0.003);
  fresh.weight.assign(1);
  fresh.to(DType::bf16);
  nn::load_lora(fresh, nn::lora_state_dict(tuned));
  for (const auto& [name, parameter] : fresh.named_parameters())
    CHECK(parameter.requires_grad() == (name.find("lora") != std::string::npos));
  nn::merge_lora(fresh);
  CHECK(near(fresh.weight, tensor({{1.003}})));
}
