#include <spool/autograd/detail/notes.h>
#include <spool/core/broadcast.h>
#include <spool/core/detail/warning.h>
#include <spool/core/system/detail/call_site.h>
#include <spool/debug/debug_mode.h>
#include <spool/debug/detail/recording.h>
#include <spool/debug/detail/summary.h>
#include <spool/ops/broadcast_operator.h>

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace spool {
namespace {

using detail::at_site;
using detail::Call;
using detail::has_nan;
using detail::Node;
using detail::TensorList;

std::string list_tensors(std::string_view role, const TensorList& tensors,
                         const Node* names = nullptr) {
  std::string text;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) continue;
    const std::string name = names ? name_of(names->edges[i]) : tensors[i].name();
    text += fmt::format("\n  {} {}{}: {}", role, i, detail::quoted_name(name),
                        detail::summarise(tensors[i]));
  }
  return text;
}

std::string site_of(const Node& node) {
  return node.trace ? node.trace->where : detail::find_call_site();
}

// A product of matrices broadcasts only its leading axes, and does so on purpose.
bool is_elementwise(Node& node, const Call& call) {
  return call.inputs.size() >= 2 && node.op().name() != "MatMul" &&
         dynamic_cast<BroadcastOperator*>(&node.op()) &&
         std::ranges::all_of(call.inputs, [&](const Tensor& input) {
           return detail::broadcasts_to(input.shape(), call.outputs[0].shape());
         });
}

bool is_first_time(const std::string& key) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  return seen.insert(key).second;
}

class Watch final : public detail::Recorder {
 public:
  explicit Watch(DebugOptions options) : options_(std::move(options)) {}

  bool looks_inside() const override { return true; }

  void after_forward(Node& node, const Call& call, bool in_backward) override {
    Recorder::after_forward(node, call, in_backward);
    if (in_backward) return;  // a backward may make a NaN and select it away: its results count
    if (is_elementwise(node, call))
      watch_stretch(node.op().name(), call.inputs[call.inputs.size() - 2].shape(),
                    call.inputs.back().shape());
    if (!options_.throw_on_nan || !has_nan(call.outputs)) return;

    const std::string op = fmt::format("{}{}", node.op().name(), at_site(site_of(node)));
    if (!has_nan(call.inputs)) {
      throw NanError("{} made a NaN in the {} pass.{}", op,
                     node.op().name() == "Accumulate" ? "backward" : "forward",
                     list_tensors("input", call.inputs));
    }
    if (!std::exchange(told_of_nan_, true)) {
      warn(fmt::format("{} was given a NaN that no op in DebugMode made.{}", op,
                       list_tensors("input", call.inputs)));
    }
  }

  void after_comparison(std::string_view op, const Shape& a, const Shape& b) override {
    watch_stretch(op, a, b);
  }

  void after_backward(Node& node, const TensorList& grad_outputs,
                      const Gradients& grad_inputs) override {
    if (!options_.throw_on_nan || !has_nan(grad_inputs) || has_nan(grad_outputs)) return;
    const detail::Recording* recording = recording_of(node);
    throw NanError("{}{} made a NaN in the backward pass.{}{}{}", node.op().name(),
                   recording ? at_site(recording->where) : " (recorded outside DebugMode)",
                   recording ? list_tensors("input", recording->call().inputs, &node) : "",
                   list_tensors("gradient of output", grad_outputs),
                   list_tensors("gradient of input", grad_inputs, &node));
  }

 private:
  void watch_stretch(std::string_view op, const Shape& a, const Shape& b) const {
    const Shape result = broadcast_shapes(a, b);
    if (a.rank() == b.rank() || result.numel() <= std::max(a.numel(), b.numel())) return;
    const std::string where = detail::find_call_site();
    const std::string message = fmt::format(
        "{}{} stretches both {} and {}, to {}. If rows were meant to pair up, give both one shape; "
        "if not, give both one rank with expand_dims.",
        op, at_site(where), a, b, result);
    if (is_first_time(where.empty() ? message : where)) warn(message);
  }

  void warn(const std::string& message) const {
    if (options_.on_warning) return options_.on_warning(message);
    detail::warn(message);
  }

  DebugOptions options_;
  bool told_of_nan_ = false;
};

}  // namespace

DebugMode::DebugMode() : DebugMode(DebugOptions()) {}
DebugMode::DebugMode(DebugOptions options) : watch_(std::make_shared<Watch>(std::move(options))) {}
DebugMode::~DebugMode() { watch_->leave(); }

}  // namespace spool
