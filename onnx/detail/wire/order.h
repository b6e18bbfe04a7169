#pragma once

#include <spool/io/detail/input_file.h>
#include <spool/onnx/detail/graph.h>

namespace spool::detail::onnx {

/// Puts each node after those whose results it reads; nodes that are in order stay so. Has `file`
/// refuse a cycle, and a name with no source or with two.
void put_in_order(Graph& graph, const InputFile& file);

}  // namespace spool::detail::onnx
