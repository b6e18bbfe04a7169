// ONNX's own tests of single nodes, read where they are installed.
#include <spool/onnx.h>
#include <spool/onnx/detail/wire/wire.h>

#include <cstdlib>

#include "support/devices.h"

namespace {

namespace fs = std::filesystem;

// SPOOL_ONNX_NODE_TESTS names the folder of another release.
std::vector<fs::path> node_cases() {
  const char* chosen = std::getenv("SPOOL_ONNX_NODE_TESTS");
  const fs::path folder = chosen ? chosen : "/usr/share/libonnx-testdata/data/node";
  std::vector<fs::path> cases;
  if (!fs::is_directory(folder)) {
    WARN(folder << " is not there. Debian's package libonnx-testdata has it.");
    return cases;
  }
  for (const auto& entry : fs::directory_iterator(folder)) cases.push_back(entry.path());
  std::ranges::sort(cases);
  return cases;
}

std::vector<Tensor> node_case_tensors(const fs::path& folder, std::string_view kind,
                                      const std::vector<onnx::Port>& ports) {
  std::vector<Tensor> tensors;
  for (const onnx::Port& port : ports) {
    const std::string name = fmt::format("{}_{}.pb", kind, tensors.size());
    Tensor x = detail::onnx::read_tensor(folder / "test_data_set_0" / name);
    // Older releases keep bfloat16 as the integers that have its bits.
    if (port.dtype == DType::bf16 && is_integer(x.dtype())) {
      std::vector<float> values;
      for (const uint32_t bits : x.to_vector<uint32_t>())
        values.push_back(std::bit_cast<float>(bits << 16));
      x = cast(from_vector(values, x.shape()), DType::bf16);
    }
    tensors.push_back(x);
  }
  return tensors;
}

// ONNX's own tolerance, but two roundings for bfloat16. Sums in another order need the floor.
bool agrees_with_onnx(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() == expected.shape() && actual.dtype() == expected.dtype()) {
    if (!is_floating(actual.dtype())) return same(actual, expected);
    const double rtol = actual.dtype() == DType::bf16 ? 0x1p-6 : 1e-3;
    if (allclose(actual, expected, {.rtol = rtol, .atol = 1e-6, .equal_nan = true})) return true;
  }
  UNSCOPED_INFO(actual.shape() << ' ' << actual << "\nis not\n"
                               << expected.shape() << ' ' << expected);
  return false;
}

bool draws_numbers(const onnx::Model& model) {
  return std::ranges::any_of(model.op_counts(), [](const auto& op) {
    return op.first == "Bernoulli" || op.first.starts_with("Random");
  });
}

struct NodeCase {
  onnx::Model model;
  std::vector<Tensor> inputs, outputs;
};

// Calls `check` on each case that loads and draws nothing, and returns their count.
int for_each_node_case(const std::function<void(NodeCase&)>& check) {
  int count = 0;
  for (const fs::path& folder : node_cases()) {
    INFO(folder.filename());
    std::optional<onnx::Model> model;
    try {
      const UseDevice cpu{Device()};
      model = onnx::load(folder / "model.onnx");
    } catch (const FileError& error) {
      CHECK(contains(error.what(), "needs what spool does not have:\n  the "));
      continue;
    }
    if (draws_numbers(*model)) continue;
    const auto inputs = node_case_tensors(folder, "input", model->inputs());
    const auto outputs = node_case_tensors(folder, "output", model->outputs());
    NodeCase each = {std::move(*model), inputs, outputs};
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

TEST_CASE("each of ONNX's node tests passes, or is refused by name", "[onnx][nodes]") {
  const int passed = for_each_node_case(
      [](NodeCase& each) { check_node_outputs(each.model.run(each.inputs), each); });
  const size_t all = node_cases().size();
  if (std::getenv("SPOOL_ONNX_NODE_TESTS")) fmt::print("{} of {} node tests ran\n", passed, all);
  CHECK((passed >= 680 || all == 0));
}

TEST_CASE("ONNX's node tests pass when compiled", "[onnx]") {
  for_each_node_case([](NodeCase& each) {
    const auto compiled = compile([&](const Inputs& inputs) { return each.model.run(inputs); });
    compiled(each.inputs);
    compiled(each.inputs);
    check_node_outputs(compiled(each.inputs), each);
  });
}

TEST_CASE("ONNX's node tests pass on a device", "[onnx]") {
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
