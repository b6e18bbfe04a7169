#include <spool/core/system/detail/call_site.h>
#include <spool/debug/detail/recording.h>

namespace spool::detail {

void Recorder::after_forward(Node& node, const Call& call, bool in_backward) {
  if (node.edges.empty() || node.trace) return;
  auto* recording = new Recording;
  node.trace = Ref<Trace>(recording);
  recording->where = find_call_site();
  recording->in_backward = in_backward;
  recording->call = call;
  for (Tensor& input : recording->call.inputs) input = input.detach();
  for (Tensor& output : recording->call.outputs) output = output.detach();
}

}  // namespace spool::detail
