// ONNX's own tests of single nodes, read where they are installed.
#include <cstdlib>

#include "onnx/data_sets.h"
#include "support/devices.h"

namespace {

namespace fs = std::filesystem;

// SPOOL_ONNX_NODE_TESTS names the folder of another release.
std::vector<fs::path> node_cases() {
  const char* chosen = std::getenv("SPOOL_ONNX_NODE_TESTS");
  const fs::path folder = chosen ? chosen : "/usr/share/libonnx-testdata/data/node";
  std::vector<fs::path> cases;
  for (const auto& entry : fs::directory_iterator(folder)) cases.push_back(entry.path());
  REQUIRE(!cases.empty());
  std::ranges::sort(cases);
  return cases;
}

// ONNX's own tolerance, but two roundings for bfloat16. Sums in another order need the floor.
bool agrees_with_onnx(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() == expected.shape() && actual.dtype() == expected.dtype()) {
    if (!is_floating(actual.dtype())) return same(actual, expected);
    const double rtol = actual.dtype() == DType::bf16 ? 0x1p-6 : 1e-3;
    if (allclose(actual, expected, {.rtol = rtol, .atol = 1e-6, .equal_nan = true})) return true;
  }
  for (const Tensor& x : {actual, expected}) UNSCOPED_INFO(x.shape() << ' ' << flatten(x));
  return false;
}

// A few cases have data of another rank than their own model declares.
bool contradicts_its_ports(const onnx::Model& model, const std::vector<Tensor>& inputs) {
  return !std::ranges::equal(model.inputs(), inputs, [](const onnx::Port& port, const Tensor& x) {
    return !port.axes || port.axes->size() == x.shape().size();
  });
}

struct NodeCase {
  onnx::Model model;
  std::vector<Tensor> inputs, outputs;
};

// Calls `check` on each case that loads, and whose outputs are fixed, and returns their count.
int for_each_node_case(const std::function<void(NodeCase&)>& check) {
  int count = 0;
  for (const fs::path& folder : node_cases()) {
    INFO(folder.filename());
    // With these corners, ONNX's reference differs from PyTorch and onnxruntime, which spool
    // follows.
    const std::string name = folder.filename();
    if (name.starts_with("test_resize_downsample_scales") && name.ends_with("align_corners"))
      continue;
    std::optional<onnx::Model> model;
    try {
      const UseDevice cpu{Device()};
      model = onnx::load(folder / "model.onnx");
    } catch (const FileError& error) {
      CHECK(contains(error.what(), "needs what spool does not have:\n  the "));
      continue;
    }
    if (draws_numbers(*model)) continue;
    const DataSet data(folder / "test_data_set_0", *model);
    if (contradicts_its_ports(*model, data.inputs)) {
      CHECK(refuses<ShapeError>([&] { model->run(data.inputs); }, {"but the model takes"}));
      continue;
    }
    NodeCase each = {std::move(*model), data.inputs, data.outputs};
    CHECK_NOTHROW(check(each));
    ++count;
  }
  return count;
}

void check_node_outputs(const std::vector<Tensor>& actual, const NodeCase& each) {
  REQUIRE(actual.size() == each.outputs.size());
  for (size_t i = 0; i < actual.size(); ++i)
    CHECK(agrees_with_onnx(to(actual[i], Device()), each.outputs[i]));
}

}  // namespace

TEST_CASE("each of ONNX's node tests passes, or is refused by name", "[onnx-nodes]") {
  const int passed = for_each_node_case(
      [](NodeCase& each) { check_node_outputs(each.model.run(each.inputs), each); });
  const size_t all = node_cases().size();
  if (std::getenv("SPOOL_ONNX_NODE_TESTS")) fmt::print("{} of {} node tests ran\n", passed, all);
  CHECK(passed >= 680);
}

TEST_CASE("ONNX's node tests pass when compiled", "[onnx-nodes]") {
  for_each_node_case([](NodeCase& each) {
    const auto compiled = compile([&](const Inputs& inputs) { return each.model.run(inputs); });
    compiled(each.inputs);
    compiled(each.inputs);
    check_node_outputs(compiled(each.inputs), each);
  });
}

TEST_CASE("ONNX's node tests pass on a device", "[onnx-nodes]") {
  const Device device = plain_device();
  for_each_node_case([&](NodeCase& each) {
    const UseDevice there(device);
    each.model.to(device);
    for (Tensor& x : each.inputs) x = to(x, device);
    const std::vector<Tensor> outputs = each.model.run(each.inputs);
    for (const Tensor& y : outputs) CHECK(y.device() == device);
    check_node_outputs(outputs, each);
  });
}

TEST_CASE("the gradients of ONNX's node tests pass the checker", "[onnx-nodes]") {
  int checked = 0;
  const int cases = for_each_node_case([&](NodeCase& each) {
    // The floating inputs after the first of these are settings, or are not trained.
    static const std::map<std::string, size_t> trained = {{"BatchNormalization", 3},
                                                          {"Dropout", 1},
                                                          {"NegativeLogLikelihoodLoss", 1},
                                                          {"Pad", 1},
                                                          {"Range", 0},
                                                          {"OneHot", 0},
                                                          {"Resize", 1},
                                                          {"SoftmaxCrossEntropyLoss", 1},
                                                          {"Upsample", 1}};
    auto limit = trained.end();
    for (const auto& [op, count] : each.model.op_counts()) {
      if (trained.contains(op)) limit = trained.find(op);
    }
    if (size_of(each.outputs[0].dtype()) == 2) return;  // 16 bits make a staircase
    for (size_t i = 0; Tensor & x : each.inputs) {
      const bool varies = limit == trained.end() || i++ < limit->second;
      if (varies && is_floating(x.dtype())) x.set_requires_grad();
    }
    const Function total = [&](const Inputs& inputs) {
      std::vector<Tensor> outputs = each.model.run(inputs);
      // The others are running statistics, which take no gradient.
      if (limit != trained.end() && limit->first == "BatchNormalization") outputs.resize(1);
      return weighted_total(outputs);
    };
    if (const Tensor y = total(each.inputs); !y.requires_grad() || !isfinite(y).item<bool>())
      return;
    const GradcheckReport report = gradcheck(total, each.inputs, {.max_elements = 4});
    if (std::isnan(report.numeric)) return;  // on the edge of a domain, as acosh(1) is
    INFO(report);
    CHECK(report.verdict != GradcheckReport::Verdict::failed);
    checked += report.verdict == GradcheckReport::Verdict::passed;
  });
  CHECK(2 * checked >= cases);
}
