#include <spool/onnx/detail/import/ports.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>

namespace spool::detail::onnx::importing {
namespace {

using spool::onnx::Axis;
using spool::onnx::Port;

// ["batch", 3, ?]
std::string shape_of(const std::vector<Axis>& axes) {
  std::string text;
  for (const auto& [size, name] : axes) {
    if (!text.empty()) text += ", ";
    text += size >= 0 ? std::to_string(size) : name.empty() ? "?" : fmt::format("{:?}", name);
  }
  return "[" + text + "]";
}

void check_input(const Port& port, const Tensor& x) {
  if (!x.defined()) throw ValueError("onnx::Model: the input {:?} is undefined", port.name);
  if (x.dtype() != port.dtype && !(is_floating(x.dtype()) && is_floating(port.dtype))) {
    throw DTypeError("onnx::Model: the input {:?} is {}, but the model takes {}", port.name,
                     x.dtype(), port.dtype);
  }
  const auto fits = [](const Axis& axis, int64_t size) {
    return axis.size < 0 || axis.size == size;
  };
  if (port.axes && !std::ranges::equal(*port.axes, x.shape(), fits)) {
    throw ShapeError("onnx::Model: the input {:?} is {}, but the model takes {}", port.name,
                     x.shape(), shape_of(*port.axes));
  }
}

}  // namespace

void check_inputs(const std::vector<Port>& ports, const Inputs& inputs) {
  if (inputs.size() != ports.size()) {
    std::string names;
    for (const Port& port : ports)
      names += fmt::format("{}{:?}", names.empty() ? ": " : ", ", port.name);
    throw ValueError("onnx::Model: the count of inputs is {}, but the model takes {}{}",
                     inputs.size(), ports.size(), names);
  }
  for (size_t i = 0; i < ports.size(); ++i) check_input(ports[i], inputs[i]);
}

Tensor admitted(const Port& port, const Tensor& x, const Mode& mode) {
  if (x.device() != mode.device && !(x.device().is_cpu() && x.rank() == 0)) {
    throw DeviceError("onnx::Model: the input {:?} is on {}, but the model runs on {}", port.name,
                      x.device(), mode.device);
  }
  return to(cast(x, mode.dtype_for(port.dtype)), mode.device);
}

}  // namespace spool::detail::onnx::importing
