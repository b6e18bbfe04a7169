#pragma once

#include <string>
#include <vector>

namespace spool::detail::onnx::importing {

/// Where a tensor lies in a tree of modules.
struct Path {
  std::vector<std::string> modules;
  std::string leaf;
};

/// Cuts distinct names at their dots. A name that cannot be cut, such as "a..b", or "a" beside
/// "a.b", gets underscores for its dots, and a number after it if that is taken.
std::vector<Path> paths_for(const std::vector<std::string>& names);

}  // namespace spool::detail::onnx::importing
