#include <cstdlib>

#include "support/tensor_files.h"

namespace {

// The networks of fixtures/record_weights.py.
std::map<std::string, std::unique_ptr<nn::Layer>> networks_like_pytorchs() {
  std::map<std::string, std::unique_ptr<nn::Layer>> networks;
  networks["cnn"] = std::make_unique<nn::Sequential>(
      nn::Conv2d(2, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
      nn::Conv2d(4, 3, 2), nn::Flatten(), nn::Linear(12, 5));
  networks["lstm"] = std::make_unique<nn::LSTM>(
      3, 4, nn::RecurrentOptions{.num_layers = 2, .bidirectional = true});
  networks["transformer"] = std::make_unique<nn::TransformerEncoderLayer>(
      8, 2, nn::TransformerEncoderLayerOptions{.dim_feedforward = 12});
  return networks;
}

TensorMap load_pytorch_file(const std::string& name) {
  return load_safetensors(SPOOL_TESTS_DIR "/fixtures/weights/" + name + ".safetensors");
}

}  // namespace

TEST_CASE("a CNN, an LSTM and a transformer block saved by PyTorch give its outputs") {
  const TensorMap calls = load_pytorch_file("calls");
  for (const auto& [name, network] : networks_like_pytorchs()) {
    INFO(name);
    network->load_state_dict(load_pytorch_file(name));
    network->eval();
    CHECK(near(network->forward(calls.at(name + ".input")), calls.at(name + ".output")));
  }
}

TEST_CASE("narrow types saved by PyTorch are widened as it widens them") {
  const TensorMap tensors = load_pytorch_file("narrow");
  for (const std::string name : {"float16", "bfloat16", "int8", "int16", "uint16", "uint32"})
    CHECK(same(tensors.at(name), tensors.at(name + ".widened")));
}

// fixtures/check_export.py sets SPOOL_EXPORT_DIR, and opens these files in PyTorch and NumPy.
TEST_CASE("exported weights give the same outputs in a new network") {
  const TemporaryFolder folder;
  const char* chosen = std::getenv("SPOOL_EXPORT_DIR");
  const std::string prefix = chosen ? std::string(chosen) + "/" : folder.path("");

  const TensorMap calls = load_pytorch_file("calls");
  const auto fresh = networks_like_pytorchs();
  for (const auto& [name, network] : networks_like_pytorchs()) {
    const Tensor x = randn_like(calls.at(name + ".input"));
    const Tensor y = network->forward(x);
    mse_loss(y, randn_like(y)).backward();
    optim::Adam(network->parameters(), {.lr = 0.1}).step();
    network->eval();
    save_safetensors(prefix + name + ".safetensors", network->state_dict());
    save_npy(prefix + name + ".input.npy", x);
    save_npy(prefix + name + ".output.npy", network->forward(x));

    nn::Layer& copy = *fresh.at(name);
    copy.load_state_dict(load_safetensors(prefix + name + ".safetensors"));
    copy.eval();
    CHECK(same(copy(x), load_npy(prefix + name + ".output.npy")));
  }

  TensorMap samples;
  for (const DType dtype : every_dtype) {
    const Tensor x = cast(tensor({{0, 1, 2}, {3, 4, 5}}), dtype);
    samples[fmt::format("{}.view", dtype)] = transpose(x, 0, 1);
    samples[fmt::format("{}.scalar", dtype)] = ones({}, dtype);
    samples[fmt::format("{}.empty", dtype)] = ones({0}, dtype);
  }
  for (const auto& [name, x] : samples) save_npy(prefix + name + ".npy", x);
  samples["ragged"] = with_lod(ones({3}), Lod::from_lengths({{1, 2}}));
  save_safetensors(prefix + "samples.safetensors", samples, {{"note", "caf\u00e9"}});
}
