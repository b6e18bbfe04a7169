#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/operator.h>
#include <spool/debug/pictures.h>

#include <fmt/format.h>

namespace spool {
namespace {

// One line of a label. fmt's escapes for a quote and a backslash are also DOT's. Its others, for
// control characters and broken UTF-8, are to be seen as they are, and so is an entity.
std::string label_line(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  std::string line;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    line += quoted[i];
    if (quoted[i] == '&') line += "amp;";
    if (quoted[i] == '\\')
      line += quoted[i + 1] == '"' || quoted[i + 1] == '\\' ? quoted[++i] : '\\';
  }
  return line + "\\n";
}

std::string label_of(const detail::Edge& vertex) {
  std::string label = vertex.node ? label_line(vertex.node->op().name()) : "";
  for (const detail::Edge& edge : edges_into(vertex)) {
    const std::string name = name_of(edge);
    label += label_line(fmt::format("{}{}{}", name, name.empty() ? "" : " ", shape_of(edge)));
    if (!lod_of(edge).empty()) label += label_line(fmt::format("lod {}", lod_of(edge)));
  }
  if (vertex.node && vertex.node->trace && !vertex.node->trace->where.empty())
    label += label_line(vertex.node->trace->where);
  return label;
}

}  // namespace

std::string to_dot(const Tensor& y) {
  const detail::Edge root = detail::root_of("to_dot", y);
  const detail::Schedule schedule(root, nullptr);
  std::string text =
      "digraph tape {\n"
      "  node [fontname=Helvetica, fontsize=11, shape=box, style=\"rounded,filled\", "
      "color=\"#8a94a6\"];\n"
      "  edge [color=\"#8a94a6\", fontname=Helvetica, fontsize=9];\n";
  for (size_t index = 0; index < schedule.vertices().size(); ++index) {
    const detail::Edge& vertex = *schedule.vertices()[index].edge;
    text += fmt::format("  n{} [label=\"{}\", fillcolor=\"{}\"];\n", index, label_of(vertex),
                        vertex.node ? "#eef1f6" : "#d9f2e6");
    if (!vertex.node) continue;
    const auto& edges = vertex.node->edges;
    for (size_t input = 0; input < edges.size(); ++input) {
      if (!edges[input]) continue;
      text += fmt::format("  n{} -> n{}{};\n", schedule.find(edges[input]), index,
                          edges.size() > 1 ? fmt::format(" [label=\" {}\"]", input) : "");
    }
  }
  return text + "}\n";
}

}  // namespace spool
