#pragma once

// ONNX's files, which are protocol buffers.

#include <spool/onnx/detail/graph.h>

#include <filesystem>

namespace spool::detail::onnx {

/// Reads a model and its external data, with every tensor on the CPU. In the result, each name has
/// one source, and the nodes are in order. Throws a FileError with the path and the cause.
Graph read_graph(const std::filesystem::path& path);

/// Reads a file with one tensor, as ONNX's test data keeps them.
Tensor read_tensor(const std::filesystem::path& path);

/// Replaces the file all at once.
void write_graph(const std::filesystem::path& path, const Graph& graph);

}  // namespace spool::detail::onnx
