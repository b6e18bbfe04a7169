#pragma once

#include <spool/autograd/inputs.h>
#include <spool/onnx/detail/import/frame.h>
#include <spool/onnx/port.h>

namespace spool::detail::onnx::importing {

/// Refuses tensors whose count, dtypes or shapes are not the ports'. Any floating dtype fits a
/// floating port.
void check_inputs(const std::vector<spool::onnx::Port>& ports, const Inputs& inputs);

/// x in the dtype that the graph computes on. Refuses a tensor on another device.
Tensor admitted(const spool::onnx::Port& port, const Tensor& x, const Mode& mode);

}  // namespace spool::detail::onnx::importing
