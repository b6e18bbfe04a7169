#pragma once

// ONNX's files, which are protocol buffers.

#include <spool/onnx/detail/graph.h>

#include <filesystem>

namespace spool::detail::onnx {

/// Reads a model and its external data, with every tensor on the CPU. In the result, each name has
/// one source, and the nodes are in order. Throws a FileError with the path and the cause.
///
/// int8, int16 and uint16 become int32, and uint32 and uint64 become int64. An input, output or
/// initializer that no dtype holds is named in `unsupported`, and a float32 one stands in for it.
Graph read_graph(const std::filesystem::path& path);

/// Reads a file with one tensor, as ONNX's test data keeps them.
Tensor read_tensor(const std::filesystem::path& path);

/// Replaces the file all at once. Refuses a model of 2 GiB or more before it writes anything.
/// ONNX's checker wants `axes` on every input and output.
void write_graph(const std::filesystem::path& path, const Graph& graph);

}  // namespace spool::detail::onnx
