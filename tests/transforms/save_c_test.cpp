// What save_c refuses, leaves alone and says. c_programs_test.cpp is for what its headers compute.
#include "support/testing.h"

namespace {

std::string saved_text(const Function& f, const Inputs& examples, const COptions& options = {}) {
  const TemporaryFolder folder;
  save_c(folder.path("net.h"), f, examples, options);
  return read_file(folder.path("net.h"));
}

TEST_CASE("save_c changes nothing that a training step uses") {
  nn::Sequential net(nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Dropout(0.5), nn::Linear(4, 1));
  optim::Adam adam(net.parameters());
  const Tensor x = randn({5, 3});
  const Function step = [&](const Inputs& in) {
    adam.zero_grad();
    const Tensor loss = mean(net(in[0]));
    loss.backward();
    adam.step();
    return loss;
  };
  for (int round = 0; round < 2; ++round) {
    const TensorMap weights = clone(net.state_dict()), moments = clone(adam.state_dict());
    const Tensor slope = net.parameters()[0].grad();
    const RandomState random = current_generator().state();
    const std::string text = saved_text(step, {x});
    for (const char* name :
         {"\"0.weight\": float32 [4, 3]", "\"1.running_mean\"", "\"state.4.exp_avg_sq\""})
      CHECK(contains(text, name));
    CHECK(adam.state_dict().size() == moments.size());
    for (const auto& [key, now] : net.state_dict()) CHECK(same(now, weights.at(key)));
    for (const auto& [key, now] : adam.state_dict()) CHECK(same(now, moments.at(key)));
    CHECK(net.parameters()[0].grad().is_same(slope));
    CHECK(current_generator().state() == random);
    step({x});
  }
}

TEST_CASE("save_c undoes a write that was recorded, and saves a layer in evaluation mode") {
  nn::Sequential net(nn::Linear(300, 2), nn::Dropout(0.5));
  const TemporaryFolder folder;
  save_c(folder.path("net.h"), net, ones({1, 300}));
  const std::string text = read_file(folder.path("net.h"));
  CHECK(contains(text, "Weights, which are const: 2408 bytes"));
  CHECK(contains(text, "input_0: float32 [1, 300]"));
  CHECK(text.find("random") == text.rfind("random"));  // in the note on `calls`
  CHECK(net.is_training());

  Tensor total = zeros({1, 2});
  saved_text([&](const Inputs& in) { return total += net(in[0]); }, {ones({1, 300})});
  CHECK(same(total, zeros({1, 2})));
  CHECK_FALSE(total.requires_grad());
}

TEST_CASE("save_c refuses what C cannot repeat, with the line, and keeps the old file") {
  const TemporaryFolder folder;
  const std::string path = folder.write("net.h", "old");
  const auto is_refused = [&](const Function& f, std::vector<std::string> parts) {
    parts.push_back(site("save_c_test.cpp:"));
    return refuses<ValueError>([&] { save_c(path, f, {eye(2) + 1}); }, parts) &&
           read_file(path) == "old";
  };
  Tensor state = ones({2, 2}), older = zeros({2, 2}), other = ones({2, 2}),
         weight = variable({2}, DType::f32);
  CHECK(
      is_refused([](const Inputs& x) { return x[0] * sum(x[0]).item<float>(); }, {"on the host"}));
  CHECK(is_refused([](const Inputs& x) { return x[0][x[0] > 1]; }, {"on the host"}));
  CHECK(is_refused([&](const Inputs& x) { return state += x[0] * sum(state).item<float>(); },
                   {"on the host"}));
  CHECK(same(state, ones({2, 2})));
  CHECK(is_refused([](const Inputs& x) { return cholesky(x[0]); }, {"Cholesky", "factorises"}));
  CHECK(is_refused([&](const Inputs& x) { return state = tanh(state + x[0]); }, {"Tanh", "anew"}));
  CHECK(is_refused(
      [&](const Inputs& x) { return x[0] + std::exchange(older, std::exchange(state, x[0] * 2)); },
      {"Mul", "anew"}));
  CHECK(is_refused([&](const Inputs& x) { return std::swap(state, other), state += x[0]; },
                   {"next call"}));
  int calls = 0;
  CHECK(is_refused([&](const Inputs& x) { return x[0] * ++calls; }, {"Mul", "next call"}));
  const Function adds_up = [&](const Inputs& x) {
    return sum(x[0] * weight).backward(), clone(weight.grad());
  };
  CHECK(is_refused(adds_up, {"gradients add up"}));

  optim::SGD sgd({weight}, {.lr = 0.1});
  sgd.set_schedule([](int64_t step) { return step < 100 ? 1 : 0.5; });
  CHECK(is_refused([&](const Inputs& x) { return sgd.step([&] { return adds_up(x); }); },
                   {"SGD", "schedule"}));
  CHECK(refuses<ValueError>([&] { save_c(path, [](const Inputs& x) { return x[0]; }, {Tensor()}); },
                            {"example 0"}));
  CHECK(refuses<FileError>(
      [&] { save_c(folder.path("none/net.h"), [](const Inputs& x) { return x[0]; }, {state}); }));
}

TEST_CASE("save_c makes names into identifiers, and keeps text inside its comments and strings") {
  Tensor state = zeros({2}).set_name("a */ \"b\" ?\?/\n#error $");
  const Function f = [&](const Inputs& x) { return state += x[0]; };
  const std::string text = saved_text(f, {ones({2})}, {.name = "3 my-net /*"});
  CHECK(contains(text, "int net_3_my_net_run("));
  CHECK(contains(text, R"("a \052\057 \042b\042 \077\077\057\012\043error \044")"));
  CHECK(text.find("#error") == std::string::npos);
  CHECK(contains(saved_text(f, {ones({2})}, {.name = "é"}), "int net_run("));
}

}  // namespace
