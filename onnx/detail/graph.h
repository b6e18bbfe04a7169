#pragma once

// An ONNX model as plain values, between the wire format and the ops.

#include <spool/autograd/tensor.h>
#include <spool/onnx/port.h>

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace spool::detail::onnx {

using spool::onnx::Axis;
using spool::onnx::Port;

/// An attribute that spool has no value for. `kind` is what it holds, such as "a graph".
struct Opaque {
  std::string kind;
};

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, Opaque>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct GraphNode {
  std::string op;
  std::vector<std::string> inputs = {}, outputs = {};  ///< "" where an optional one is left out
  Attributes attributes = {};
  std::string name = {};
  std::string domain = {};  ///< empty for ONNX's own ops
};

struct Initializer {
  std::string name;
  Tensor value;
  std::optional<bool> trains = {};  ///< only spool's own files say
};

struct Graph {
  int opset = 0;             ///< of ONNX's own ops
  std::vector<Port> inputs;  ///< without those that have an initializer
  std::vector<Port> outputs;
  std::vector<Initializer> initializers;
  std::vector<GraphNode> nodes;  ///< each after those whose results it reads
  /// What the file holds and the fields above cannot, such as `the input "x" holds strings`.
  std::vector<std::string> unsupported;
};

}  // namespace spool::detail::onnx
