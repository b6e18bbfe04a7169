#include <spool/onnx/detail/import/paths.h>

#include <algorithm>
#include <set>

namespace spool::detail::onnx::importing {
namespace {

// Modules are walked by recursion.
constexpr int deepest_path = 32;

bool can_be_cut(const std::string& name) {
  return !name.empty() && name.front() != '.' && name.back() != '.' &&
         name.find("..") == std::string::npos && std::ranges::count(name, '.') < deepest_path;
}

Path cut_at_dots(const std::string& name) {
  Path path;
  size_t start = 0;
  for (size_t dot = 0; (dot = name.find('.', start)) != std::string::npos; start = dot + 1)
    path.modules.push_back(name.substr(start, dot - start));
  path.leaf = name.substr(start);
  return path;
}

}  // namespace

std::vector<Path> paths_for(const std::vector<std::string>& names) {
  std::set<std::string> modules;
  for (const std::string& name : names) {
    if (!can_be_cut(name)) continue;
    for (size_t dot = 0; (dot = name.find('.', dot + 1)) != std::string::npos;)
      modules.insert(name.substr(0, dot));
  }

  std::set<std::string> taken(names.begin(), names.end());
  int number = 0;
  std::vector<Path> paths;
  for (const std::string& name : names) {
    if (can_be_cut(name) && !modules.contains(name)) {
      paths.push_back(cut_at_dots(name));
      continue;
    }
    std::string flat = name;
    std::ranges::replace(flat, '.', '_');
    std::string leaf = flat;
    while (modules.contains(leaf) || !taken.insert(leaf).second)
      leaf = flat + "_" + std::to_string(++number);
    paths.push_back({{}, leaf});
  }
  return paths;
}

}  // namespace spool::detail::onnx::importing
