#pragma once

#include <spool/onnx.h>

#include <cstdlib>

#include "onnx/data_sets.h"

namespace testing {

using Results = std::function<std::vector<Tensor>(Inputs)>;

/// The tensors by the names of the ports, with the offsets of the ragged ones.
inline TensorMap by_port(const std::vector<onnx::Port>& ports, const Inputs& tensors) {
  TensorMap map;
  auto port = ports.begin();
  for (const Tensor& x : tensors) {
    const std::string name = (port++)->name;
    map[name] = with_lod(x.detach(), {});
    for (const std::vector<int64_t>& offsets : x.lod().offsets()) {
      if (port != ports.end() && port->name.starts_with(name + "_offsets"))
        map[(port++)->name] = from_vector(offsets);
    }
  }
  return map;
}

/// Checks that the file, loaded again, does what f does on each of the `cases`. Where
/// SPOOL_ONNX_EXPORTS names a folder, it leaves the file and the cases there for onnxruntime.
inline void check_file(const std::string& path, const std::string& name, const Results& f,
                       const std::vector<Inputs>& cases) {
  const NoGrad untracked;
  onnx::Model model = onnx::load(path);
  std::filesystem::path kept;
  if (const char* root = std::getenv("SPOOL_ONNX_EXPORTS")) {
    static int count = 0;
    kept = std::filesystem::path(root) / fmt::format("{} {}", name, count++);
    std::filesystem::create_directories(kept);
    std::filesystem::copy_file(path, kept / "model.onnx");
  }
  for (int number = 0; const Inputs& given : cases) {
    INFO(name << " on " << (given.empty() ? Shape{} : given[0].shape()));
    manual_seed(number);
    const TensorMap inputs = by_port(model.inputs(), given),
                    outputs = by_port(model.outputs(), f(given));
    manual_seed(number++);
    Inputs fed;
    for (const onnx::Port& port : model.inputs()) fed.push_back(inputs.at(port.name));
    const std::vector<Tensor> got = model.run(fed);
    for (size_t i = 0; i < got.size(); ++i) {
      const Tensor& wanted = outputs.at(model.outputs()[i].name);
      CHECK(near(got[i], wanted, size_of(wanted.dtype()) == 2 ? 2e-2 : 1e-4));
    }
    if (kept.empty() || draws_numbers(model)) continue;
    save_safetensors(kept / fmt::format("{}.inputs", number), inputs);
    save_safetensors(kept / fmt::format("{}.outputs", number), outputs);
  }
}

/// For `largest_size` in the tests of many small forms. Only files for onnxruntime take the time to
/// try all sizes.
inline int64_t quickly_up_to(int64_t size) {
  return std::getenv("SPOOL_ONNX_EXPORTS") ? INT64_MAX : size;
}

/// Saves f with the first case as its examples, and checks the file on all.
template <class F>
void check_export(const std::string& name, const F& f, const std::vector<Inputs>& cases,
                  const onnx::SaveOptions& options = {}) {
  const TemporaryFolder folder;
  const std::string path = folder.path("model.onnx");
  onnx::save(path, f, cases[0], options);
  check_file(path, name, [&](Inputs x) { return std::vector<Tensor>{f(std::move(x))}; }, cases);
}

inline Tensor ragged_rows(const std::vector<int64_t>& lengths, int64_t features) {
  const Lod lod = Lod::from_lengths({lengths});
  return with_lod(randn({lod.level(0).back(), features}), lod);
}

}  // namespace testing
