#pragma once

#include <spool/autograd/inputs.h>
#include <spool/nn/module.h>
#include <spool/onnx/port.h>

#include <filesystem>
#include <vector>

namespace spool::detail::onnx {
struct Graph;
}

namespace spool::onnx {

class Model : public nn::Module {
 public:
  explicit Model(detail::onnx::Graph graph);

  std::vector<Tensor> run(const Inputs& inputs);

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// How often each of ONNX's ops occurs, the most frequent first.
  std::vector<std::pair<std::string, int>> op_counts() const;
  int opset() const;
};

Model load(const std::filesystem::path& path);

}  // namespace spool::onnx
