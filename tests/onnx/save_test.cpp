// What onnx::save writes, and what it refuses.
#include "onnx/exports.h"
#include "support/devices.h"
#include "support/write_programs.h"

namespace {

std::string ports_text(const std::vector<onnx::Port>& ports) {
  std::string text;
  for (const onnx::Port& port : ports) {
    text += port.name + "[";
    for (const onnx::Axis& axis : port.axes.value_or(std::vector<onnx::Axis>()))
      text += (axis.size >= 0 ? std::to_string(axis.size) : axis.name) + ";";
    text += "] ";
  }
  return text;
}

bool is_not_saved(FunctionRef<Tensor(const Tensor&)> f, const std::vector<std::string>& parts,
                  const onnx::SaveOptions& options = {}) {
  const TemporaryFolder folder;
  const std::string path = folder.write("model.onnx", "the old one");
  const auto call = [&] {
    onnx::save(path, [&](Inputs x) { return f(x[0]); }, {randn({4, 6})}, options);
  };
  return refuses(call, parts) && read_file(path) == "the old one";
}

struct CubeInOps : Operator {
  std::string_view name() const override { return "CubeInOps"; }
  Tensor forward(Inputs x) override {
    save(x[0]);
    return x[0] * x[0] * x[0];
  }
  Gradients backward(const Tensor& grad) override { return {3 * grad * saved(0) * saved(0)}; }
};

struct NegateByHand : Operator {
  std::string_view name() const override { return "NegateByHand"; }
  Tensor forward(Inputs x) override {
    Tensor y = clone(x[0]);
    for (float& value : y.mutable_data<float>()) value = -value;
    return y;
  }
  Gradients backward(const Tensor& grad) override { return {-grad}; }
};

}  // namespace

TEST_CASE("a saved model has its state under the names of its state_dict") {
  nn::Sequential net(nn::Conv2d(1, 2, 3), nn::BatchNorm2d(2), nn::Flatten(), nn::Linear(8, 3));
  net(randn({5, 1, 4, 4}));
  net[0].eval();
  const TemporaryFolder folder;
  onnx::save(folder.path("net.onnx"), net, randn({1, 1, 4, 4}));
  CHECK(net.is_training());
  CHECK(!net[0].is_training());
  CHECK(net[1].is_training());

  onnx::Model model = onnx::load(folder.path("net.onnx"));
  CHECK(model.opset() == 18);
  CHECK(ports_text(model.inputs()) == "input[batch;1;4;4;] ");
  CHECK(ports_text(model.outputs()) == "output[batch;3;] ");
  CHECK(model.parameter_count() == net.parameter_count());
  const TensorMap own = net.state_dict(), loaded = model.state_dict();
  CHECK(loaded.size() + 1 == own.size());  // no op needs the count of batches
  for (const auto& [name, value] : loaded) CHECK(same(value, own.at(name)));
}

TEST_CASE("the modules that a saved function uses keep their parameters") {
  nn::Sequential first(nn::Linear(3, 3), nn::Linear(3, 3)), second(nn::Linear(3, 2));
  nn::add_lora(first, {"0.weight"}, {.rank = 1});
  const TemporaryFolder folder;
  onnx::save(folder.path("f.onnx"), [&](Inputs x) { return second(first(first(x[0]))); },
             {randn({2, 3})});
  onnx::Model model = onnx::load(folder.path("f.onnx"));
  CHECK(model.parameters().size() == 8);
  CHECK(model.state_dict().contains("0.weight_lora_scale"));
  CHECK(same(model.state_dict().at("1.weight"), first.state_dict().at("1.weight")));
}

TEST_CASE("ports get the names that are asked for, and ragged ones their offsets") {
  const TemporaryFolder folder;
  const Tensor words = ragged_rows({2, 3}, 4);
  onnx::save(folder.path("f.onnx"),
             [](Inputs x) {
               const Tensor scaled = x[0] * x[1] * x[2];
               return std::vector{scaled, sequence_pool(scaled, Pool::sum)};
             },
             {words, -words, randn({4})},
             {.input_names = {"words", "gates", "scale"}, .output_names = {"rows", "sums"}});
  const onnx::Model model = onnx::load(folder.path("f.onnx"));
  CHECK(ports_text(model.inputs()) ==
        "words[words_rows;4;] words_offsets[;] gates[words_rows;4;] scale[4;] ");
  CHECK(ports_text(model.outputs()) == "rows[words_rows;4;] rows_offsets[;] sums[batch;4;] ");
}

TEST_CASE("a user's Operator in ops, writes in place and compiled functions are exported",
          "[onnx-exports]") {
  const std::vector<Inputs> cases = {{randn({3, 2})}, {randn({11, 2})}};
  check_export("own Operator", [](Inputs x) { return record<CubeInOps>({x[0]}); }, cases);
  check_export(
      "writes",
      [](Inputs x) {
        Tensor total = zeros_like(x[0]);
        for (int i = 1; i < 3; ++i) total += x[0] * i;
        total *= 0.5;
        return total;
      },
      cases);
  const auto compiled = compile([](const Tensor& x) { return tanh(x) * 2; });
  for (int call = 0; call < 3; ++call) compiled(cases[0][0]);
  check_export("compiled", [&](Inputs x) { return compiled(x[0]); }, cases);
  check_export("patches",
               [](Inputs x) { return reshape(x[0], {x[0].size(0) / 4, 4, x[0].size(1) / 2, 2}); },
               {{randn({8, 4})}, {randn({28, 14})}}, {.free_axes = {{"height", "width"}}});
  const Tensor table = randn({64, 2});
  check_export(
      "positions", [&](Inputs x) { return x[0] + slice(table, 0, 0, x[0].size(0)); }, cases);
  const Tensor limit = tensor(0.5);
  check_export("constant read", [&](Inputs x) { return x[0] * limit.item<double>(); }, cases);
}

TEST_CASE("a gradient that the function takes is exported", "[onnx-exports]") {
  nn::Sequential net(nn::Tanh(), nn::Linear(4, 5), nn::ReLU(), nn::GELU(), nn::Softmax(1),
                     nn::Linear(5, 1), nn::Sigmoid());
  const auto slope = [&](Inputs x) {
    const EnableGrad on;
    const Tensor z = x[0].detach().set_requires_grad();
    return grad(sum(net(z * z + z)), {z})[0];
  };
  check_export("grad", slope, {{zeros({1, 4})}, {randn({6, 4})}});
  check_export("ragged grad", slope, {{ragged_rows({1, 2}, 4)}, {ragged_rows({3, 0, 4}, 4)}});
  CHECK(is_not_saved(
      [](const Tensor& x) {
        const EnableGrad on;
        const Tensor z = x.detach().set_requires_grad();
        sum(matmul(tanh(z), ones({6, 2}))).backward();
        return z.grad();
      },
      {"has no ONNX form"}));
}

TEST_CASE("an output does not promise a size that follows the inputs' values") {
  const TemporaryFolder folder;
  onnx::save(folder.path("f.onnx"), [](Inputs x) { return sequence_mask(x[0]); },
             {integers({8, 3})});
  onnx::Model model = onnx::load(folder.path("f.onnx"));
  CHECK(ports_text(model.outputs()) == "output[batch;;] ");
  CHECK(model.run({integers({1, 20, 2})})[0].shape() == Shape{3, 20});
}

TEST_CASE("a model on a device is saved from there") {
  nn::Sequential net(nn::Embedding(5, 4), nn::GRU(4, 3), nn::LayerNorm(3));
  const Tensor ids = with_lod(randint(0, 5, {6}), Lod::from_lengths({{2, 4}})), wanted = net(ids);
  net.to(tested_device());
  const TemporaryFolder folder;
  onnx::save(folder.path("net.onnx"), net, to(ids, tested_device()));
  CHECK(near(onnx::load(folder.path("net.onnx")).run({with_lod(ids, {}), integers({0, 2, 6})})[0],
             wanted));
}

TEST_CASE("random numbers are drawn by the saved graph, and saving draws none") {
  const TemporaryFolder folder;
  const Tensor x = zeros({2, 500});
  manual_seed(3);
  onnx::save(folder.path("f.onnx"), [](Inputs in) { return in[0] + randn_like(in[0]); }, {x});
  const Tensor next = rand({3});
  manual_seed(3);
  CHECK(same(next, rand({3})));
  onnx::Model model = onnx::load(folder.path("f.onnx"));
  const Tensor y = model.run({zeros({7, 500})})[0];
  CHECK(std::abs(var(y).item<double>() - 1) < 0.1);
  CHECK(!same(y, model.run({zeros({7, 500})})[0]));
}

TEST_CASE("what ONNX cannot express is refused with the op and the line") {
  using X = const Tensor&;
  const std::string line = site(fmt::format("save_test.cpp:{}", __LINE__ + 1));
  CHECK(is_not_saved([](X x) { return x * sum(x).item<double>(); }, {line, "on the host"}));
  CHECK(is_not_saved([](X x) { return record<NegateByHand>({x}); },
                     {"NegateByHand", site("save_test.cpp:"), "data()"}));
  CHECK(is_not_saved([](X x) { return nonzero(x > 0); }, {site("save_test.cpp:")}));
  CHECK(is_not_saved([](X x) { return x[x > 0]; }, {site("save_test.cpp:")}));
  CHECK(is_not_saved([](X x) { return dropout(x, 0.5); }, {"eval()"}));
  CHECK(is_not_saved([](X x) { return x * (x.size(0) * 37 % 11); },
                     {"Mul", site("save_test.cpp:"), "follows no axis", "batch = 4"}));
  CHECK(is_not_saved([](X x) { return zeros({x.size(0) * 37 % 11 + 1}) + sum(x); },
                     {"follows no axis"}));
  const auto wavy = [](X x) {
    std::vector<float> waves(x.size(0));
    for (size_t i = 0; i < waves.size(); ++i) waves[i] = std::sin(i);
    return x * expand_dims(from_vector(waves), 1);
  };
  CHECK(is_not_saved(wavy, {"Make it with ops"}));
  CHECK(is_not_saved([](X x) { return stack(unbind(x)); }, {"follows a free axis"}));
  CHECK(is_not_saved([](X x) { return x.size(0) > 8 ? tanh(x) : sin(x); }, {"a branch"}));
  CHECK(is_not_saved([](X x) { return reshape(x, {24}); }, {"batch is free", "[24]"}));

  CHECK(is_not_saved([](X x) { return tanh(split(x, 32, 0).back()); }, {"follows a free axis"}));
  nn::BatchNorm1d norm(6);
  CHECK(is_not_saved([&](X x) { return norm(x); }, {"eval()"}));
  CHECK(same(norm.running_mean, zeros({6})));
  CHECK(norm.num_batches_tracked.item<int>() == 0);

  Tensor total = zeros({6});
  CHECK(is_not_saved([&](X x) { return total += sum(x, 0); }, {"from outside the function"}));
  CHECK(same(total, zeros({6})));
  CHECK(is_not_saved(
      [](X x) {
        const Tensor y = clone(x);
        y[y < 0] = 0;
        return y;
      },
      {"where"}));
}

TEST_CASE("what a function does at one size, or beyond a limit, is saved or refused",
          "[onnx-exports]") {
  using X = const Tensor&;
  const std::string here = site("save_test.cpp:");
  for (const int64_t odd : {1, 21, 777, 1000, 4096}) {
    CHECK(is_not_saved([&](X x) { return clamp(x, -50, x.size(0) == odd ? 60 : 50); }, {here}));
    CHECK(is_not_saved([&](X x) { return x.size(0) == odd ? relu(x) : clone(x); },
                       {here, "a branch"}));
  }
  CHECK(is_not_saved([](X x) { return x.size(0) / 1000 == 3 ? -x : x + 1; }, {here, "a branch"}));
  CHECK(is_not_saved([](X x) { return x.size(0) > 50'000'000 ? -x : x + 1; }, {here, "a branch"}));
  CHECK(is_not_saved([](X x) { return squeeze(x); }, {here}));
  CHECK(is_not_saved([](X x) { return x.size(0) == 1 ? clamp(x, -60, 60) : x; }, {here}));
  CHECK(is_not_saved([](X x) { return x.size(0) > 50 && x.size(1) < 4 ? -x : x; }, {here},
                     {.free_axes = {{"a", "b"}}}));
  Tensor outside = zeros({1});
  CHECK(is_not_saved([&](X x) { return ++outside.mutable_data<float>()[0], x + outside; },
                     {here, "no state"}));
  CHECK(outside.item<float>() == 0);

  const std::vector<Inputs> cases = {
      {randn({64})}, {randn({1})}, {randn({1024})}, {randn({3000})}, {randn({70'000})}};
  check_export(
      "frames",
      [](Inputs x) {
        const int64_t frames = (x[0].size(0) + 1023) / 1024;
        return reshape(pad(x[0], 0, 0, frames * 1024 - x[0].size(0)), {frames, 1024});
      },
      cases);
  check_export(
      "limit", [](Inputs x) { return slice(x[0], 0, 0, std::min<int64_t>(x[0].size(0), 50'000)); },
      cases);
  check_export(
      "scale", [](Inputs x) { return x[0] / x[0].size(0) + zeros({x[0].size(0)}); }, cases);
  check_export("promised", [](Inputs x) { return x[0].size(0) > 70'000 ? x[0] : -x[0]; }, cases,
               {.largest_size = 70'000});
  check_export(
      "tail", [](Inputs x) { return x[0][Slice{std::max<int64_t>(x[0].size(0) - 100, 0)}]; },
      cases);
  check_export("ratio", [](Inputs x) { return zeros({x[0].size(0) * 3 / 2}) + max(x[0]); }, cases);
  check_export("shortcut", [](Inputs x) { return x[0].size(0) > 1 ? flip(x[0], 0) : x[0]; }, cases);
}

TEST_CASE("state that a function keeps is refused, and a cache is not") {
  Tensor state = zeros({6});
  CHECK(is_not_saved([&](const Tensor& x) { return x + (state = state / 2 + sum(x, 0)); },
                     {site("save_test.cpp:"), "has no state"}));
  CHECK(all(isfinite(state)).item<bool>());

  Tensor table, latest;
  const auto f = [&](Inputs x) {
    if (!table.defined()) table = sin(arange(6, DType::f32));
    return latest = x[0] * table;
  };
  check_export("cache", f, {{randn({4, 6})}, {randn({9, 6})}});
  CHECK(near(table, sin(arange(6, DType::f32))));
}

TEST_CASE("a ragged batch costs the saved graph memory in step with its rows") {
  nn::Sequential net(nn::TransformerEncoderLayer(8, 2, {.dim_feedforward = 8}), nn::LSTM(8, 8));
  net.eval();
  const TemporaryFolder folder;
  onnx::save(folder.path("net.onnx"), net, ragged_rows({3, 5}, 8));
  onnx::Model model = onnx::load(folder.path("net.onnx"));
  std::vector<int64_t> lengths(1000, 2);
  lengths[7] = 150;
  lengths[9] = 20;
  lengths[11] = 0;
  const Tensor x = ragged_rows(lengths, 8);
  const NoGrad untracked;
  release_cached_memory();
  reset_peak_memory();
  const int64_t before = memory_use().in_use;
  const Tensor y = model.run({with_lod(x, {}), from_vector(x.lod().offsets()[0])})[0];
  CHECK(memory_use().peak - before < 20'000'000);  // all rows against all take 37 MB, several times
  CHECK(near(y, with_lod(net(x), {}), 1e-4));
}

TEST_CASE("a loaded model with a Range node follows its trace") {
  nn::Linear layer(6, 6);
  const TemporaryFolder folder;
  onnx::save(folder.path("f.onnx"),
             [&](Inputs x) { return layer(x[0]) + expand_dims(arange(x[0].size(0)), 1); },
             {randn({4, 6})});
  onnx::Model model = onnx::load(folder.path("f.onnx"));
  optim::SGD sgd(model.parameters(), {.lr = 0.01});
  const auto step = compile([&](const Tensor& x) {
    sgd.zero_grad();
    mean(square(model.run({x})[0])).backward();
    sgd.step();
  });
  for (int call = 0; call < 6; ++call) step(randn({5, 6}));
  CHECK(step.stats().why_not_replayed.empty());
  CHECK(step.stats().replays >= 4);
}

TEST_CASE("writes are saved, through any views and at any batch size") {
  const auto f = [](const Inputs& in) {
    const Tensor& x = in[0];
    Tensor u = zeros({x.size(0), 3, 6});
    const Tensor turned = transpose(u, 0, 2), last = u[{Slice{}, -1}];
    u[{Slice{}, 0}] = x;
    for (int t = 0; t < 2; ++t)
      u[{Slice{}, t + 1, Slice{1}}] += tanh(u[{Slice{}, t, Slice{0, -1}}]);
    turned[integers({0, 0, 4})] += 1;
    u.detach()[0] *= x[-1];
    u *= u;
    return concat({last, flatten(u, 1)}, 1);
  };
  check_export("writes", f, {{randn({4, 6})}, {randn({1, 6})}, {randn({9, 6})}});
  for (uint32_t seed = 0; seed < 40; ++seed) {
    const auto program = [&](const Inputs& in) {
      return run_write_program(seed, in[0], in[1], false);
    };
    check_export(fmt::format("writes {}", seed), program,
                 {{randn({4, 5}), randn({5})}, {randn({4, 5}), randn({5})}},
                 {.free_axes = {{}, {}}});
  }
}

TEST_CASE("options that do not fit the function are refused") {
  const auto f = [](const Tensor& x) { return -x; };
  CHECK(is_not_saved(f, {"2 names for 1 input"}, {.input_names = {"a", "b"}}));
  CHECK(is_not_saved(f, {"\"a\"", "taken"}, {.input_names = {"a"}, .output_names = {"a"}}));
  CHECK(is_not_saved(f, {"2 lists for 1 input"}, {.free_axes = {{"a"}, {"b"}}}));
  CHECK(is_not_saved(f, {"3 names", "[4, 6]"}, {.free_axes = {{"a", "b", "c"}}}));
  CHECK(is_not_saved(f, {"\"a\"", "4 and 6"}, {.free_axes = {{"a", "a"}}}));
  nn::Linear layer(2, 2);
  CHECK(refuses<FileError>([&] { onnx::save("/nowhere/a.onnx", layer, randn({2, 2})); },
                           {"/nowhere"}));
  CHECK(refuses<ShapeError>([&] { onnx::save("a.onnx", layer, randn({2, 3})); }, {"[2, 3]"}));
  CHECK(layer.is_training());
}
