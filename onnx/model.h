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

/// An ONNX graph as a module, which runs spool's own ops.
///
/// The file's floating initializers are its parameters, and dotted names become nested modules, so
/// the keys of state_dict() are the file's names. Running statistics, scalars and integers are
/// buffers. An initializer that sets a shape, an axis or a scale of resizing is a constant.
class Model : public nn::Module {
 public:
  explicit Model(const detail::onnx::Graph& graph);

  /// Takes and gives tensors in the order of inputs() and outputs(). It is on the tape, where each
  /// result has the name of its node. Refuses inputs that do not fit their ports, though one
  /// floating dtype may stand for another. An op's error names the node.
  ///
  /// After to(dtype), or given float64 in place of a narrower dtype, every floating result has that
  /// dtype, whatever the file says. With 16-bit parameters it is float32.
  std::vector<Tensor> run(const Inputs& inputs);

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// How often each of ONNX's ops occurs, the most frequent first.
  std::vector<std::pair<std::string, int>> op_counts() const;
  int opset() const;

 private:
  struct Contents;
  const Contents& contents() const;

  std::shared_ptr<const Contents> contents_;
};

/// Reads a model onto the default device. The FileError lists all the ops, attributes and types
/// that spool does not have.
Model load(const std::filesystem::path& path);

}  // namespace spool::onnx
