// Real models, which scripts/check-onnx.sh writes with onnxruntime's answers.
#include <cstdlib>
#include <ctime>

#include "onnx/data_sets.h"

namespace {

std::filesystem::path folder_named_by(const char* variable) {
  INFO("scripts/check-onnx.sh sets " << variable);
  const char* folder = std::getenv(variable);
  REQUIRE(folder != nullptr);
  return folder;
}

double largest_gap(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  Tensor largest = zeros({});
  for (size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(actual.at(i).shape() == expected[i].shape());
    largest = maximum(largest, max(abs(actual[i] - expected[i])));
  }
  return largest.item<double>();
}

auto compiled_for_inference(onnx::Model& model) {
  return compile([&model](const Inputs& inputs) {
    const NoGrad no_grad;
    return model.run(inputs);
  });
}

double thread_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}

}  // namespace

TEST_CASE("real models agree with onnxruntime, and their gradients pass", "[.][onnx-models]") {
  const std::filesystem::path root = folder_named_by("SPOOL_ONNX_MODELS");
  for (const char* name : {"minilm", "resnet18", "mobilenet", "lstm"}) {
    INFO(name);
    onnx::Model model = onnx::load(root / name / "model.onnx");
    const auto compiled = compiled_for_inference(model);
    for (const auto& entry : std::filesystem::directory_iterator(root / name)) {
      if (!entry.is_directory()) continue;
      const DataSet data(entry.path(), model);
      const double eager = largest_gap(model.run(data.inputs), data.outputs);
      compiled(data.inputs);
      compiled(data.inputs);
      const int64_t replays = compiled.stats().replays;
      const double replayed = largest_gap(compiled(data.inputs), data.outputs);
      CHECK(compiled.stats().replays == replays + 1);
      CHECK(eager < 1e-4);
      CHECK(replayed < 1e-4);
      fmt::print("{} on {} is off by {:.1e}, and compiled by {:.1e}\n", name,
                 data.inputs[0].shape(), eager, replayed);
    }
    const DataSet small(root / name / "test_data_set_0", model);
    const GradcheckReport report =
        gradcheck([&] { return weighted_total(model.run(small.inputs)); }, model.parameters(),
                  {.max_elements = 8});
    fmt::print("{}: {}\n", name, report);
    CHECK(report);
  }
}

TEST_CASE("a real model's replays are timed on one thread", "[.][onnx-timed]") {
  const std::filesystem::path folder = folder_named_by("SPOOL_ONNX_TIMED");
  const ThreadLimit one(1);
  onnx::Model model = onnx::load(folder.parent_path() / "model.onnx");
  const DataSet data(folder, model);
  const auto compiled = compiled_for_inference(model);
  for (int call = 0; call < 10; ++call) {
    const double start = thread_milliseconds();
    const std::vector<Tensor> outputs = compiled(data.inputs);
    fmt::print("{:.3f} ms\n", thread_milliseconds() - start);
    CHECK(largest_gap(outputs, data.outputs) < 1e-4);
  }
}
