// Module::summary: a table with a row for each module.
#include <spool/core/system/detail/type_name.h>
#include <spool/nn/module.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ostream>
#include <unordered_map>

namespace spool::nn {
namespace {

using SummaryRow = std::array<std::string, 4>;

std::string with_commas(int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, 1, ',');
  return digits;
}

std::string summary_table(const std::vector<SummaryRow>& rows) {
  std::array<size_t, 3> widths{};
  for (const SummaryRow& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& [path, type, count, shapes] : rows) {
    text += fmt::format("{:{}}  {:{}}  {:>{}}{}{}\n", path, widths[0], type, widths[1], count,
                        widths[2], shapes.empty() ? "" : "  ", shapes);
  }
  return text;
}

}  // namespace

std::string Module::summary() const {
  std::unordered_map<const void*, std::string> first_paths;
  int64_t trainable = 0;
  for (const auto& [path, tensor] : named_parameters()) {
    first_paths.emplace(&tensor.impl(), path);
    if (tensor.requires_grad()) trainable += tensor.numel();
  }

  std::vector<SummaryRow> rows = {{"Module", "Type", "Parameters", "Shapes"}};
  // Returns the count at and below a module, in which a tied parameter is at its first path only.
  const auto describe = [&](const auto& recurse, const Module& module,
                            const std::string& prefix) -> int64_t {
    const std::string path = prefix.substr(0, prefix.size() - 1);
    int64_t count = 0;
    std::string shapes;
    for (const auto& [name, tensor] : module.parameters_) {
      shapes += fmt::format("{}{} ", shapes.empty() ? "" : ", ", name);
      if (const std::string& first = first_paths.at(&tensor.impl()); first != prefix + name) {
        shapes += "tied to " + first;
      } else {
        shapes += fmt::format("{}{}", tensor.shape(), tensor.requires_grad() ? "" : " frozen");
        count += tensor.numel();
      }
    }
    const size_t row = rows.size();
    rows.push_back({path, detail::short_name(typeid(module)), "", shapes});
    for (const Child& child : module.children_)
      count += recurse(recurse, *child.module, prefix + child.prefix());
    rows[row][2] = with_commas(count);
    return count;
  };
  const int64_t total = describe(describe, *this, "");
  return fmt::format("{}{} parameters, {} trainable", summary_table(rows), with_commas(total),
                     with_commas(trainable));
}

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  return stream << module.summary();
}

}  // namespace spool::nn
