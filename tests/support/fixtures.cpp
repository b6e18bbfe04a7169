#include "support/fixtures.h"

#include <sstream>

namespace testing {

TensorMap load_fixture(const std::string& file, const std::string& name) {
  TensorMap tensors;
  std::istringstream lines(read_file(SPOOL_TESTS_DIR "/fixtures/" + file + ".txt"));
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(name + ' ')) continue;
    std::istringstream fields(line.substr(name.size()));
    std::string key;
    std::string dtype;
    size_t rank = 0;
    fields >> key >> dtype >> rank;
    std::vector<int64_t> sizes(rank);
    for (int64_t& size : sizes) fields >> size;
    std::vector<double> values;
    for (std::string value; fields >> value;) values.push_back(std::stod(value));
    tensors[key] = cast(from_vector(values, sizes), dtype == "bool"    ? DType::boolean
                                                    : dtype == "int64" ? DType::i64
                                                                       : DType::f64);
  }
  if (tensors.empty()) throw FileError("the fixture {} has no case {}", file, name);
  return tensors;
}

TensorMap with_prefix(const TensorMap& tensors, const std::string& prefix) {
  TensorMap result;
  for (const auto& [key, tensor] : tensors) {
    if (key.starts_with(prefix)) result[key.substr(prefix.size())] = tensor;
  }
  return result;
}

void agrees_with_pytorch(nn::Module& module, const TensorMap& fixture, const Function& call) {
  constexpr double tolerance = 1e-9;
  module.to(DType::f64);
  module.zero_grad();
  module.load_state_dict(with_prefix(fixture, "state."));
  Inputs inputs;
  for (const auto& [index, value] : with_prefix(fixture, "input.")) {
    inputs.push_back(value.detach().set_requires_grad(is_floating(value.dtype())));
  }

  const Tensor output = call(inputs);
  REQUIRE(near(output, fixture.at("output"), tolerance));
  output.backward({.seed = fixture.at("seed")});

  TensorMap actual;
  for (size_t i = 0; i < inputs.size(); ++i)
    actual["input_grad." + std::to_string(i)] = inputs[i].grad();
  for (const auto& [key, parameter] : module.named_parameters())
    actual["grad." + key] = parameter.grad();
  for (const auto& [key, value] : module.state_dict()) actual["after." + key] = value;
  for (const auto& [key, expected] : fixture) {
    if (!key.starts_with("input_grad.") && !key.starts_with("grad.") && !key.starts_with("after."))
      continue;
    INFO(key);
    CHECK(near(actual[key], expected, tolerance));
  }
}

void agrees_with_pytorch(nn::Layer&& layer, const TensorMap& fixture) {
  agrees_with_pytorch(layer, fixture, [&](const Inputs& in) { return layer(in[0]); });
}

}  // namespace testing
