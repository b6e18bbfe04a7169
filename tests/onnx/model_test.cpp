// A loaded graph as a module.
#include <spool/onnx.h>
#include <spool/onnx/detail/import/table.h>
#include <spool/onnx/detail/wire/wire.h>

#include <fmt/ranges.h>

#include "support/devices.h"

namespace {
namespace model_test {

using detail::onnx::Graph;

onnx::Port matrix(const std::string& name, int64_t columns) {
  return {name, DType::f32, std::vector<onnx::Axis>{{.name = "batch"}, {.size = columns}}};
}

onnx::Model loaded(const Graph& graph) {
  const TemporaryFolder folder;
  detail::onnx::write_graph(folder.path("model.onnx"), graph);
  return onnx::load(folder.path("model.onnx"));
}

// A layer, a batch norm, a scale and a reshape, as exporters write them.
Graph small_net() {
  return {.opset = 17,
          .inputs = {matrix("x", 3)},
          .outputs = {matrix("y", 2)},
          .initializers = {{"body.fc.weight", randn({2, 3})},
                           {"body.norm.weight", ones({2})},
                           {"body.norm.bias", zeros({2})},
                           {"body.norm.running_mean", randn({2})},
                           {"body.norm.running_var", ones({2})},
                           {"scale", tensor(2.0)},
                           {"shape", integers({-1, 2})}},
          .nodes = {{"Gemm", {"x", "body.fc.weight"}, {"a"}, {{"transB", 1}}, "/body/fc/Gemm"},
                    {"BatchNormalization",
                     {"a", "body.norm.weight", "body.norm.bias", "body.norm.running_mean",
                      "body.norm.running_var"},
                     {"b"}},
                    {"Mul", {"b", "scale"}, {"c"}, {}, "<b>scaled</b>"},
                    {"Reshape", {"c", "shape"}, {"y"}}},
          .unsupported = {}};
}

template <class Named>
std::vector<std::string> names_in(const Named& named) {
  std::vector<std::string> names;
  names.reserve(named.size());
  for (const auto& [name, value] : named) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

TEST_CASE("a file's weights are parameters, and its statistics and scalars are buffers") {
  onnx::Model model = loaded(small_net());
  using Names = std::vector<std::string>;
  CHECK(names_in(model.named_parameters()) ==
        Names{"body.fc.weight", "body.norm.bias", "body.norm.weight"});
  CHECK(names_in(model.named_buffers()) ==
        Names{"body.norm.running_mean", "body.norm.running_var", "scale"});
  CHECK(names_in(model.named_modules()) == Names{"", "body", "body.fc", "body.norm"});
}

TEST_CASE("a loaded model trains in a compiled step, on the CPU and on a device") {
  for (const Device device : {Device(), plain_device()}) {
    onnx::Model model = loaded(small_net());
    model.to(device);
    const Tensor x = to(randn({32, 3}), device), y = matmul(x, to(randn({3, 2}), device)) + 1;
    optim::Adam adam(model.parameters(), {.lr = 0.05});
    const auto step = compile([&](const Tensor& inputs) {
      adam.zero_grad();
      const Tensor loss = mse_loss(model.run({inputs})[0], y);
      loss.backward();
      adam.step();
      return loss.detach();
    });
    for (int i = 0; i < 200; ++i) step(x);
    CHECK(step(x).item<double>() < 1e-3);
    INFO(step.stats().why_not_replayed);
    if (device.is_cpu()) CHECK(step.stats().replays > 150);  // the other has no kernel for Adam
  }
}

TEST_CASE("the Stepper and the viewer show the file's node names") {
  onnx::Model model = loaded(small_net());
  const Tensor loss = sum(model.run({randn({4, 3})})[0]);
  const std::string page = to_html(loss);
  CHECK(contains(page, "/body/fc/Gemm"));
  CHECK(page.find("<b>scaled") == std::string::npos);
  Stepper stepper(loss);
  stepper.run_to_tensor("<b>scaled</b>");
  CHECK(stepper.run_to_tensor("/body/fc/Gemm").named.at(0).grad.shape() == Shape{4, 2});
}

TEST_CASE("a loaded model can be saved again") {
  onnx::Model model = loaded(small_net());
  const TemporaryFolder folder;
  onnx::save(folder.path("again.onnx"), [&](Inputs x) { return model.run(x); }, {randn({2, 3})});
  onnx::Model again = onnx::load(folder.path("again.onnx"));
  const Tensor x = randn({9, 3});
  CHECK(near(again.run({x})[0], model.run({x})[0]));
  CHECK(names_in(again.named_parameters()) == names_in(model.named_parameters()));
}

TEST_CASE("loading lists all that is unsupported at once") {
  Graph graph = small_net();
  graph.nodes[0].attributes["colour"] = 1;
  graph.nodes[1].op = "QLinearConv";
  graph.nodes[2].op = "StringNormalizer";
  CHECK(refuses<FileError>([&] { loaded(graph); },
                           {"model.onnx", "colour", "QLinearConv", "StringNormalizer"}));
}

TEST_CASE("a loaded model names the input or the node that is at fault") {
  Graph graph = small_net();
  onnx::Model model = loaded(graph);
  CHECK(refuses<ValueError>([&] { model.run({}); }, {"takes 1", "\"x\""}));
  CHECK(refuses<ShapeError>([&] { model.run({randn({2, 4})}); }, {"[2, 4]", "\"batch\", 3"}));
  CHECK(refuses<DTypeError>([&] { model.run({ones({2, 3}, DType::i64)}); }, {"int64", "float32"}));
  graph.initializers[0].value = randn({2, 5});
  CHECK(refuses<ShapeError>([&] { loaded(graph).run({randn({2, 3})}); }, {"/body/fc/Gemm"}));
}

TEST_CASE("the manual's table of ONNX's ops is the one in the code") {
  std::string table = "| Family | Ops |\n| --- | --- |\n";
  std::string limits = "| Op | What is refused |\n| --- | --- |\n";
  for (const auto& [title, entries] : detail::onnx::importing::families()) {
    std::vector<std::string_view> ops;
    for (const auto& entry : entries) {
      ops.push_back(entry.op);
      if (!entry.limits.empty()) limits += fmt::format("| {} | {} |\n", entry.op, entry.limits);
    }
    std::ranges::sort(ops);
    table += fmt::format("| {} | {} |\n", title, fmt::join(ops, ", "));
  }
  const std::string wanted = fmt::format("\n\n{}\n{}\n", table, limits);
  const bool is_current =
      read_file(SPOOL_TESTS_DIR "/../docs/onnx.md").find(wanted) != std::string::npos;
  if (!is_current)
    fmt::print("docs/onnx.md should have:{}", wanted);  // Catch2 would wrap the lines
  CHECK(is_current);
}

}  // namespace model_test
}  // namespace

TEST_CASE("only what an op uses as a weight trains unasked, and spool's own files say which") {
  using namespace model_test;
  Graph graph = {.opset = 13,
                 .inputs = {matrix("x", 2)},
                 .outputs = {matrix("y", 2)},
                 .initializers = {},
                 .nodes = {},
                 .unsupported = {}};
  for (const char* name : {"mean", "spread", "bias", "positions", "gamma", "beta", "mask"})
    graph.initializers.push_back({name, ones({2})});
  graph.initializers.push_back({"weight", eye(2)});
  graph.nodes = {{"Sub", {"x", "mean"}, {"a"}},    {"Div", {"a", "spread"}, {"b"}},
                 {"Transpose", {"weight"}, {"w"}}, {"MatMul", {"b", "w"}, {"c"}},
                 {"Add", {"bias", "c"}, {"d"}},    {"Add", {"d", "positions"}, {"e"}},
                 {"Div", {"e", "d"}, {"f"}},       {"Mul", {"f", "gamma"}, {"g"}},
                 {"Add", {"g", "beta"}, {"h"}},    {"Add", {"h", "mask"}, {"y"}}};
  const auto trained_in = [](const onnx::Model& model) {
    std::set<std::string> names;
    for (const auto& [name, parameter] : model.named_parameters()) {
      if (parameter.requires_grad()) names.insert(name);
    }
    return names;
  };
  onnx::Model model = loaded(graph);
  CHECK(model.parameters().size() == 8);
  CHECK(trained_in(model) == std::set<std::string>{"weight", "bias", "gamma", "beta"});

  const TemporaryFolder folder;
  model.get_parameter("positions").set_requires_grad();
  model.get_parameter("bias").set_requires_grad(false);
  onnx::save(folder.path("own.onnx"), [&](const Inputs& x) { return model.run(x)[0]; },
             {ones({4, 2})});
  CHECK(trained_in(onnx::load(folder.path("own.onnx"))) == trained_in(model));
}

TEST_CASE("Resize gives what PyTorch and onnxruntime give") {
  const auto resized = [](int opset, const Tensor& x, double scale, detail::onnx::Attributes how) {
    const std::vector<std::string> in =
        opset == 10 ? std::vector<std::string>{"x", "s"} : std::vector<std::string>{"x", "", "s"};
    return model_test::loaded({.opset = opset,
                               .inputs = {{"x", x.dtype(), std::nullopt}},
                               .outputs = {{"y", x.dtype(), std::nullopt}},
                               .initializers = {{"s", tensor({scale})}},
                               .nodes = {{"Resize", in, {"y"}, std::move(how)}},
                               .unsupported = {}})
        .run({x})[0];
  };
  CHECK(near(resized(13, arange(5, DType::f32), 0.5,
                     {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}),
             tensor({0, 4})));
  CHECK(same(resized(10, tensor({1, 2, 3, 4}), 0.6, {}), tensor({1, 3})));
  const Tensor bytes = resized(13, tensor({0, 255}, DType::u8), 3, {{"mode", "cubic"}});
  CHECK(same(bytes[Slice{0, 6, 5}], tensor({0, 255}, DType::u8)));
}
