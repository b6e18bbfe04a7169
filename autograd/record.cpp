// The forward half of the tape: running an Operator, and recording it.
#include <spool/autograd/detail/casting.h>
#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/placement.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/observer.h>
#include <spool/autograd/operator.h>
#include <spool/core/kernels/primitives/copy.h>

namespace spool::detail {
namespace {

using SavedRole = Node::Saved::Role;

size_t position_in(const TensorList& list, const Tensor& tensor) {
  size_t position = 0;
  while (position < list.size() && !list[position].is_same(tensor)) ++position;
  return position;
}

// Works out what each saved tensor is, now that the outputs are known.
void seal_saved(Node& node, const Inputs& inputs, const TensorList& outputs) {
  node.saves = !node.saved.empty();
  size_t next_input = 0;  // a list that was saved in order needs no search
  for (Node::Saved& entry : node.saved) {
    Tensor& value = entry.tensor;
    SavedRole& role = entry.role;
    uint32_t& output = entry.output;
    if (!value.defined()) continue;
    if (role != SavedRole::constant) {
      const bool is_next = next_input < inputs.size() && inputs[next_input].is_same(value);
      const size_t input = is_next ? next_input : position_in(inputs, value);
      if (input < inputs.size()) {
        role = SavedRole::input;
        next_input = input + 1;
      } else if (output = static_cast<uint32_t>(position_in(outputs, value));
                 output < outputs.size()) {
        role = SavedRole::output;
      }
    }
    if (role != SavedRole::input && value.requires_grad()) value = value.detach();
    entry.seal();
  }
}

// Forward may return one of its inputs, a view of something, or a tensor that it keeps.
void make_fresh(Tensor& output, Node& node, const Inputs& inputs, bool links_views) {
  const auto is_shown = [&](const Tensor& input) {
    return &input.array().storage() == &output.array().storage();
  };
  if (std::ranges::any_of(inputs, is_shown)) {
    if (!node.op().is_view()) {
      output = record_cast(output, output.dtype());
    } else if (links_views) {
      make_view_of(inputs[0], output);
    }
    return;
  }
  const TensorImpl& impl = output.impl();
  if (!impl.has_one_owner() || impl.requires_grad || impl.notes || impl.base)
    output = output.detach();
}

[[noreturn, gnu::noinline]] void refuse_undefined(Node& node, std::string_view what,
                                                  ptrdiff_t position) {
  throw ValueError("{}: {} {} is undefined", node.op().name(), what, position);
}

[[gnu::noinline]] Device find_device(Node& node, const Inputs& inputs) {
  return inputs.empty() ? default_device()
                        : common_device(node.op().name(), {inputs.data(), inputs.size()});
}

[[gnu::flatten]] TensorList run_forward(Ref<Node>&& owner, const Inputs& inputs, bool recording) {
  Node& node = *owner;
  bool recorded = false;
  bool on_cpu = !inputs.empty();
  for (const Tensor& input : inputs) {
    if (!input.defined()) refuse_undefined(node, "input", &input - inputs.begin());
    TensorImpl& impl = input.on_tape();
    recorded |= impl.requires_grad;
    if (!impl.array.device().is_cpu()) [[unlikely]]
      on_cpu = false;
  }
  recorded &= recording;
  if (!on_cpu) node.device = find_device(node, inputs);
  if (recorded) {
    for (const Tensor& input : inputs) node.edges.emplace_back(edge_to(input));
    node.stamp();
  }

  // Inside an Operator nothing is recorded on a base, which would only keep its memory in use.
  const bool links_views = recording || !tape_state().in_operator;
  const StateScope inside({.recording = false, .in_operator = true});
  const UseDevice here(node.device);
  TensorList outputs = node.forward(inputs);
  seal_saved(node, inputs, outputs);
  for (Tensor& output : outputs) {
    if (!output.defined()) refuse_undefined(node, "output", &output - outputs.begin());
    make_fresh(output, node, inputs, links_views);
    if (recorded) Node::add_output(owner, output, &output == &outputs.back());
  }
  return outputs;
}

[[gnu::noinline]] TensorList run_observed(Node& node, const Inputs& inputs, TapeState state) {
  const Activity activity(node, Phase::forward);
  if (!values_are_watched()) return run_forward(Ref<Node>::share(node), inputs, state.recording);
  Call call{node.copy(), current_generator().state(), inputs, {}};
  notify_observers([&](Observer& observer) { observer.before_forward(node, inputs); });
  call.outputs = run_forward(Ref<Node>::share(node), inputs, state.recording);
  notify_observers(
      [&](Observer& observer) { observer.after_forward(node, call, state.frame != nullptr); });
  return std::move(call.outputs);
}

[[gnu::noinline]] TensorList run_transcribed(Node& node, const Inputs& inputs, bool recording) {
  Settings unknown;
  unknown.is_built_in = false;
  return transcribe(node.op().name(), inputs, unknown,
                    [&] { return run_forward(Ref<Node>::share(node), inputs, recording); });
}

}  // namespace

[[gnu::noinline]] TensorList run(Ref<Node> node, const Inputs& inputs) try {
  for (const Tensor& input : inputs) {
    if (input.defined() && is_16_bit(input.dtype()) && !node->op().takes_16_bits()) [[unlikely]]
      return run_in_float32(std::move(node), inputs);
  }
  node->op().node_ = node.get();
  const TapeState& state = tape_state();
  if (transcribing()) return run_transcribed(*node, inputs, state.recording);
  if (state.observers) return run_observed(*node, inputs, state);
  return run_forward(std::move(node), inputs, state.recording);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("an op");
}

TensorList Call::replay(const Inputs& others) const {
  Generator generator(random);
  const UseGenerator same_numbers(generator);
  return run(blank->copy(), others);
}

}  // namespace spool::detail
