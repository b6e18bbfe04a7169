#pragma once

#include <spool/onnx/detail/graph.h>

#include <set>

namespace spool::detail::onnx::importing {

/// The names of the initializers that train unasked. Where the file does not say, they are those
/// that an op uses as a weight, a bias, a norm's scale or a table of look-ups.
std::set<std::string> find_weights(const Graph& graph);

}  // namespace spool::detail::onnx::importing
