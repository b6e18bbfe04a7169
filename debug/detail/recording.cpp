#include <spool/core/system/detail/call_site.h>
#include <spool/debug/detail/recording.h>

namespace spool::detail {
namespace {

std::vector<SavedValue> as_they_are(const TensorList& tensors) {
  std::vector<SavedValue> values;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) values.emplace_back(tensor.detach()).seal();
  }
  return values;
}

Tensor as_it_was(const SavedValue& value) {
  const Tensor restored = value.restored();
  return restored.defined() ? restored : value.tensor;
}

}  // namespace

Call Recording::call() const {
  Call call{blank, random, {}, {}};
  for (const SavedValue& input : inputs) call.inputs.push_back(as_it_was(input));
  for (const SavedValue& output : outputs) call.outputs.push_back(as_it_was(output));
  return call;
}

Tensor value_at(const Edge& edge) {
  if (edge.leaf) return Tensor(edge.leaf);
  const Recording* recording = edge.node ? recording_of(*edge.node) : nullptr;
  return recording ? as_it_was(recording->outputs[edge.output]) : Tensor();
}

void Recorder::before_forward(Node& /*node*/, const Inputs& inputs) {
  inputs_ = as_they_are(inputs);
}

void Recorder::after_forward(Node& node, const Call& call, bool in_backward) {
  std::vector<SavedValue> inputs = std::move(inputs_);
  if (node.edges.empty() || node.trace) return;
  auto* recording = new Recording;
  node.trace = Ref<Trace>(recording);
  recording->where = find_call_site();
  recording->in_backward = in_backward;
  recording->blank = call.blank;
  recording->random = call.random;
  recording->inputs = std::move(inputs);
  recording->outputs = as_they_are(call.outputs);
}

}  // namespace spool::detail
