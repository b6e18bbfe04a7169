// Runs a backward pass, and hands what happened to the page in debug/viewer as JSON.
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/pass.h>
#include <spool/debug/detail/check.h>
#include <spool/debug/detail/heat_map.h>
#include <spool/debug/detail/recording.h>
#include <spool/debug/detail/summary.h>
#include <spool/debug/pictures.h>
#include <spool/ops/registry.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace spool {
namespace {

using detail::Edge;
using Json = nlohmann::json;

constexpr std::string_view viewer_page =
#include <spool_viewer.inc>
    ;

class ViewerPage {
 public:
  // The longer the tape, the coarser its heat maps, so that the page stays within a few megabytes.
  explicit ViewerPage(detail::Pass& pass)
      : pass_(pass),
        most_cells_(std::clamp<int64_t>(100'000 / (std::ssize(pass.remaining()) + 1), 16, 2048)) {}

  Json tell() {
    Json story;
    synchronize();  // an error of the forward pass is not part of the story
    try {
      for (bool more = true; more;) {
        Step step;
        more = pass_.advance(&step);
        if (more) add_step(step);
        for (const Tensor& leaf : step.finished) add_leaf(leaf);
      }
    } catch (const Error& error) {
      story["error"] = error.what();
    }
    story["rows"] = std::move(rows_);
    for (const OpEntry& entry : registered_ops()) story["rules"][entry.name] = entry.rule;
    return story;
  }

 private:
  Json picture(const Tensor& tensor) const {
    if (!tensor.defined()) return nullptr;
    const detail::HeatMap map(tensor, most_cells_);
    return {{"grid", {map.rows, map.columns}},
            {"block", {map.block_rows, map.block_columns}},
            {"cells", map.cells},
            {"lines", map.boundaries},
            {"norm", fmt::format("{:.4g}", detail::norm_of(tensor))}};
  }

  Json port(const Edge& edge, const Tensor& value, const Tensor& grad) const {
    Json port = {{"value", picture(value)}, {"grad", picture(grad)}};
    if (edge) port["id"] = pass_.schedule().find(edge);
    if (edge && !name_of(edge).empty()) port["name"] = name_of(edge);
    if (const Tensor& known = value.defined() ? value : grad; known.defined()) {
      port["shape"] = std::vector(known.shape().begin(), known.shape().end());
      port["dtype"] = to_string(known.dtype());
      if (!known.lod().empty()) port["lod"] = to_string(known.lod());
    }
    return port;
  }

  void add_step(const Step& step) {
    const detail::Recording* recording = recording_of(*step.node);
    Json row = {{"op", step.op}, {"where", step.where}, {"inputs", Json::array()}};
    for (uint32_t i = 0; i < step.grad_outputs.size(); ++i) {
      const Edge edge{step.node, {}, i};
      row["outputs"].push_back(port(edge, value_at(edge), step.grad_outputs[i]));
    }
    for (size_t i = 0; i < step.grad_inputs.size(); ++i) {
      const Edge& edge = step.node->edges[i];
      Json input =
          port(edge, recording ? recording->call().inputs[i] : value_at(edge), step.grad_inputs[i]);
      input["summed"] = step.reduced_axes[i];
      row["inputs"].push_back(std::move(input));
    }
    if (const auto report = detail::screen(*step.node)) {
      const bool wrong = report->verdict == GradcheckReport::Verdict::failed;
      row["check"] = wrong ? "wrong" : *report ? "right" : "none";
      if (!*report) row["report"] = report->to_string();
    }
    rows_.push_back(std::move(row));
  }

  void add_leaf(const Tensor& leaf) {
    rows_.push_back(
        {{"inputs", Json::array()},
         {"outputs", Json::array({port(detail::edge_to(leaf), leaf, pass_.gradient_of(leaf))})}});
  }

  detail::Pass& pass_;
  int64_t most_cells_;
  Json rows_ = Json::array();
};

// As the targets of a pass, the leaves get their gradients without a change to their grad().
detail::Targets leaves_of(const Tensor& y) {
  const Edge root = detail::root_of("to_html", y);
  const detail::Schedule schedule(root, nullptr);
  detail::Targets leaves;
  for (const auto& vertex : schedule.vertices()) {
    if (vertex.edge->leaf && vertex.wanted) leaves.tensors.emplace_back(vertex.edge->leaf);
  }
  return leaves;
}

}  // namespace

std::string to_html(const Tensor& y, const BackwardOptions& options) {
  const detail::StateScope quiet({.recording = false});
  const detail::Targets leaves = leaves_of(y);
  detail::Pass pass("to_html", y, {.seed = options.seed, .retain_graph = true}, &leaves);

  const size_t place = viewer_page.find("{{story}}");
  std::string page(viewer_page.substr(0, place));
  // With no "<" in the data, no name can close the script element that holds it.
  for (const char letter :
       ViewerPage(pass).tell().dump(-1, ' ', true, Json::error_handler_t::replace)) {
    page += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return page += viewer_page.substr(viewer_page.find("}}", place) + 2);
}

}  // namespace spool
