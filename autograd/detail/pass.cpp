#include <spool/autograd/detail/accumulate.h>
#include <spool/autograd/detail/casting.h>
#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/detail/placement.h>
#include <spool/autograd/observer.h>
#include <spool/autograd/operator.h>
#include <spool/core/graph/vectorizer.h>
#include <spool/core/kernels/primitives/copy.h>

#include <fmt/format.h>

#include <algorithm>

namespace spool::detail {
namespace {

Tensor seed_for(std::string_view caller, const Tensor& y, const Tensor& seed) {
  if (!seed.defined()) {
    if (y.numel() == 1) return Tensor(kernels::full(y.shape(), 1, y.dtype(), y.device()));
    throw ShapeError(
        "{}: y has shape {}, not one element. Reduce it with sum() or mean(), or pass "
        "its gradient as {{.seed = ...}}.",
        caller, y.shape());
  }
  if (seed.shape() != y.shape()) {
    throw ShapeError("{}: the seed has shape {}, but y has {}", caller, seed.shape(), y.shape());
  }
  check_reaches(caller, seed, y);
  if (seed.dtype() == y.dtype()) return seed;
  if (!seed.requires_grad()) return Tensor(kernels::cast(seed.array(), y.dtype()));
  throw DTypeError("{}: the seed is {}, but y is {}", caller, seed.dtype(), y.dtype());
}

uint64_t count_writes(const TensorList& tensors) {
  uint64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.array().storage().version();
  return total;
}

inline bool fits(const Tensor& grad, const Edge& edge) {
  return grad.defined() && grad.shape() == shape_of(edge) && grad.dtype() == dtype_at(edge);
}

std::string explain_misfit(const Node& node, size_t input, const Gradients& grads) {
  const Tensor& grad = grads[input];
  if (!grad.defined()) return "";
  const Shape& due = shape_of(node.edges[input]);
  for (size_t other = 0; other < grads.size(); ++other) {
    if (node.edges[other] && fits(grad, node.edges[other]) && fits(grads[other], node.edges[input]))
      return fmt::format(" The gradients of inputs {} and {} seem to be swapped.", input, other);
  }
  if (grad.shape() != due && std::ranges::is_permutation(grad.shape(), due))
    return " It seems to be transposed.";
  return grad.numel() > due.numel()
             ? " If the input was broadcast, reduce with sum_to(grad, shape)."
             : "";
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_gradient(Node& node, size_t input,
                                                            const Gradients& grads) {
  const Edge& edge = node.edges[input];
  const Tensor& grad = grads[input];
  const std::string found =
      grad.defined() ? fmt::format("{} {}", grad.dtype(), grad.shape()) : "no gradient";
  throw TapeError("{}: backward returned {} for input {}, which is {} {}.{}", node.op().name(),
                  found, input, dtype_at(edge), shape_of(edge), explain_misfit(node, input, grads));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_write(Node& node) {
  throw TapeError(
      "{}: backward wrote into the gradient that it was given, which other ops may share. Write "
      "into a clone().",
      node.op().name());
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_count(Node& node, size_t count) {
  throw TapeError("{}: backward returned {} gradients for {} inputs", node.op().name(), count,
                  node.edges.size());
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_freed(std::string_view caller, Node& node) {
  throw TapeError(
      "{}: {} the values that {} saved. To go through a graph twice, give the first pass "
      "{{.retain_graph = true}}; on several threads, give it to all. A tensor that is written to "
      "keeps its history: to use it in the next step, detach() it.",
      caller,
      node.readers == Node::freed ? "an earlier backward pass freed"
                                  : "another backward pass is using",
      node.op().name());
}

// A pass's right to a node's saved values while it runs the node. To free them, it must be alone.
class Claim : Pinned {
 public:
  Claim(Node& node, bool frees) : node_(node), frees_(frees) {
    if (!node.saves) return;
    int seen = 0;
    while (!node.readers.compare_exchange_strong(seen, frees ? Node::taken : seen + 1)) {
      if (frees || seen < 0) refuse_freed("backward", node);
    }
  }

  ~Claim() {
    if (!node_.saves) return;
    if (!frees_) {
      --node_.readers;
    } else if (node_.readers.load(std::memory_order_relaxed) == Node::taken) {
      node_.readers = 0;  // its backward threw
    }
  }

 private:
  Node& node_;
  bool frees_;
};

[[gnu::noinline]] void relabel(Tensor& grad, const Edge& edge, bool on_the_tape) {
  grad = to(grad, device_at(edge));
  grad = attach(grad.array(), lod_of(edge), on_the_tape ? edge_to(grad) : Edge());
}

// A sum may be wider than its tensor.
inline void narrow(Tensor& grad, DType dtype) {
  if (is_16_bit(dtype) && grad.dtype() != dtype) [[unlikely]]
    grad = record_cast(grad, dtype);
}

[[gnu::noinline]] Tensor zeros_for(const Node::Output& output) {
  return Tensor(kernels::full(output.shape, 0, output.dtype, output.device), output.lod);
}

[[gnu::noinline]] void describe(Step& step, const Ref<Node>& node, const TensorList& grad_outputs,
                                const Gradients& grad_inputs) {
  step.op = node->op().name();
  step.where = node->trace ? node->trace->where : "";
  step.grad_outputs = grad_outputs;
  step.grad_inputs = grad_inputs;
  step.node = node;
}

// Stands on the tape for a backward whose own derivative is unknown, and throws when it is asked.
class FirstOrderOnly final : public Operator {
 public:
  explicit FirstOrderOnly(std::string_view op) : op_(op) {}

  std::string_view name() const override { return op_; }
  Tensor forward(Inputs in) override { return in[0]; }

  Gradients backward(const Tensor& /*grad*/) override {
    throw TapeError(
        "{}: cannot be differentiated twice, because its backward reads elements "
        "directly or uses a saved intermediate. Write it in ops, on saved inputs and outputs.",
        op_);
  }

 private:
  std::string op_;
};

[[gnu::cold, gnu::noinline]] void bar_second_derivative(Node& node, const TensorList& grad_outputs,
                                                        Gradients& grad_inputs) {
  Ref<Node> bar(new NodeOf<FirstOrderOnly>(node.op().name()));
  bar->edges = node.edges;
  for (const Tensor& grad : grad_outputs) bar->edges.push_back(edge_to(grad));
  bar->stamp();
  for (Tensor& grad : grad_inputs) {
    if (!grad.defined()) continue;
    grad = grad.detach();
    Node::add_output(bar, grad);
  }
}

[[gnu::cold, gnu::noinline]] void run_hooks(const Notes& notes, const Edge& edge, Tensor& grad) {
  if (graph::vectorizer()) throw graph::Unbatchable("runs a gradient hook", true);
  leave_trace("runs a gradient hook");
  // On a copy of the list, since a hook may add or remove hooks.
  for (const auto& [number, hook] : std::vector<std::pair<int, std::shared_ptr<Tensor::Hook>>>(
           notes.hooks.begin(), notes.hooks.end())) {
    grad = make_own(std::move(grad));  // other tensors may share it, and a hook may write to it
    Tensor replacement = (*hook)(grad);
    if (!replacement.defined()) continue;
    if (!fits(replacement, edge)) {
      throw TapeError("a gradient hook returned {} {} for a tensor that is {} {}",
                      replacement.dtype(), replacement.shape(), dtype_at(edge), shape_of(edge));
    }
    grad = std::move(replacement);
  }
}

}  // namespace

Edge root_of(std::string_view caller, const Tensor& y) {
  if (!y.requires_grad()) {
    throw TapeError(
        "{}: the tensor has no tape. Nothing that it was computed from requires a "
        "gradient, or it was computed under NoGrad.",
        caller);
  }
  return edge_to(y);
}

Pass::Pass(std::string_view caller, const Tensor& y, const BackwardOptions& options,
           const Targets* targets)
    : root_(root_of(caller, y)),
      schedule_(root_, targets),
      seed_(seed_for(caller, y, options.seed)),
      grads_(schedule_.grad_count()),
      // An exporter has to hear ops, and only while a graph is created does no kernel stand in.
      create_graph_(options.create_graph || (targets && transcribing())),
      retain_graph_(options.retain_graph || create_graph_),
      stops_at_targets_(targets && targets->are_boundary) {
  for (const uint32_t index : schedule_.order()) {
    Node& node = *schedule_.vertices()[index].edge->node;
    if (node.readers.load(std::memory_order_relaxed) == Node::freed) refuse_freed(caller, node);
  }
  if (!targets && graph::vectorizer()) {
    throw graph::Unbatchable(
        "calls backward(), but a grad() has no room for each sample's. Return grad(y, inputs).",
        false);
  }
  schedule_.vertices()[0].senders = 1;  // the seed
  if (!targets) return;
  is_target_.resize(grads_.size(), false);
  for (const Tensor& target : targets->tensors) {
    const Edge edge = edge_to(target);
    const uint32_t index = schedule_.find(edge);
    if (index != Schedule::nowhere)
      is_target_[schedule_.vertices()[index].first_grad + edge.output] = true;
  }
}

bool Pass::advance(Step* step) try {
  if (broken_) throw TapeError("this backward pass cannot go on: an earlier step threw");
  const StateScope mode({.recording = create_graph_, .observers = tape_state().observers});
  broken_ = true;  // unless the end is reached
  if (seed_.defined() && schedule_.vertices()[0].wanted) {
    conform(seed_, root_);
    send(0, root_, std::move(seed_), step);
  }
  const bool any_left = !remaining().empty();
  if (any_left) run(schedule_.vertices()[schedule_.order()[position_++]], step);
  if (!sinks_.empty() && remaining().empty()) {
    for (GradientSink* sink : std::exchange(sinks_, {})) sink->end_pass();
  }
  broken_ = false;
  return any_left;
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("backward");
}

void Pass::run_through(TensorList* deposits) {
  deposits_ = deposits;
  runs_through_ = true;
  while (advance()) {
  }
}

[[gnu::flatten]] void Pass::run(const Vertex& vertex, Step* step) {
  Node& node = *vertex.edge->node;
  if (node.outputs.size() == 1 && !grads_[vertex.first_grad].defined()) {
    // A view, whose gradient has gone straight into its input's total.
    return send(schedule_.input_of(vertex, 0), node.edges[0], {}, step);
  }
  const Activity activity(node, Phase::backward);
  TensorList grad_outputs;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const size_t place = vertex.first_grad + i;
    const bool keep = !is_target_.empty() && is_target_[place];
    Tensor& grad = grad_outputs.emplace_back(keep ? grads_[place] : std::move(grads_[place]));
    if (!grad.defined()) grad = zeros_for(node.outputs[i]);
    narrow(grad, node.outputs[i].dtype);
  }

  Gradients grad_inputs = [&] {
    const Claim claim(node, !retain_graph_);
    Gradients found = call_backward(vertex, grad_outputs, step);
    if (values_are_watched())
      notify_observers([&](Observer& each) { each.after_backward(node, grad_outputs, found); });
    if (!retain_graph_) node.free_saved();
    return found;
  }();
  if (step) describe(*step, vertex.edge->node, grad_outputs, grad_inputs);

  grad_outputs.clear();  // so that a gradient which was passed through has one owner
  for (size_t i = 0; i < node.edges.size(); ++i) {
    const uint32_t index = schedule_.input_of(vertex, i);
    if (index != Schedule::nowhere) send(index, node.edges[i], std::move(grad_inputs[i]), step);
  }
}

// Returns the needed gradients, checked and labelled, and undefined tensors for the rest.
Gradients Pass::call_backward(const Vertex& vertex, const TensorList& grad_outputs, Step* step) {
  Node& node = *vertex.edge->node;
  const size_t count = node.edges.size();
  Frame frame;
  frame.node = &node;
  frame.pass = this;
  frame.is_hidden = !step && !values_are_watched();
  frame.unwatched = frame.is_hidden && !create_graph_;
  for (const Tensor& grad : grad_outputs) {
    if (!grad.impl().is_total) continue;
    grad.impl().is_total = false;
    frame.owns_gradient = is_target_.empty() || !is_target_[vertex.first_grad];
  }
  frame.last_run = !retain_graph_;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t index = schedule_.input_of(vertex, i);
    frame.totals.push_back(index == Schedule::nowhere ? nullptr : &total_at(index, node.edges[i]));
  }
  if (step) {
    step->reduced_axes.resize(count);
    frame.reduced_axes = &step->reduced_axes;
  }

  const StateScope inside(
      {create_graph_, true, create_graph_ ? tape_state().observers : 0, &frame});
  const UseDevice here(node.device);
  const uint64_t writes = count_writes(grad_outputs);
  Gradients grad_inputs = node.backward(grad_outputs);
  if (!frame.took_gradient && count_writes(grad_outputs) != writes) refuse_write(node);
  if (grad_inputs.size() != count) refuse_count(node, grad_inputs.size());
  for (size_t i = 0; i < count; ++i) {
    Tensor& grad = grad_inputs[i];
    if (!frame.totals[i] || (i == 0 && frame.delivered)) {
      grad = Tensor();
    } else if (fits(grad, node.edges[i])) {
      conform(grad, node.edges[i]);
    } else {
      refuse_gradient(node, i, grad_inputs);
    }
  }
  if (create_graph_ && frame.left_the_tape) bar_second_derivative(node, grad_outputs, grad_inputs);
  return grad_inputs;
}

// Gives a gradient its tensor's LoD and device, and takes it off the tape unless a graph is being
// created.
inline void Pass::conform(Tensor& grad, const Edge& edge) const {
  if (grad.lod() == lod_of(edge) && grad.device() == device_at(edge) &&
      (create_graph_ || !grad.requires_grad()))
    return;
  relabel(grad, edge, create_graph_);
}

void Pass::send(uint32_t index, const Edge& edge, Tensor&& grad, Step* step) {
  Vertex& vertex = schedule_.vertices()[index];
  if (grad.defined()) accumulate(total_at(index, edge), std::move(grad));
  if (--vertex.senders != 0) return;
  // Most results have one output and no notes, which leaves nothing to do.
  const Node* node = edge.node.get();
  if (!node || node->outputs.size() > 1 || node->outputs[0].notes) complete(vertex, step);
}

// The last of a vertex's gradients has come in.
[[gnu::noinline]] void Pass::complete(const Vertex& vertex, Step* step) {
  const auto& [node, leaf, unused] = *vertex.edge;
  const size_t count = node ? node->outputs.size() : 1;
  for (uint32_t output = 0; output < count; ++output) {
    const Ref<Notes>& notes = node ? node->outputs[output].notes : leaf->notes;
    Tensor& grad = grads_[vertex.first_grad + output];
    if (!notes || !grad.defined()) continue;
    if (stops_at_targets_ && is_target_[vertex.first_grad + output]) continue;
    if (!notes->hooks.empty()) {
      const Edge edge{node, leaf, output};
      narrow(grad, dtype_at(edge));
      if (deposits_) deposit_all(std::exchange(*deposits_, {}));  // a hook may look at them
      run_hooks(*notes, edge, grad);
      conform(grad, edge);
    }
    if (step && !notes->name.empty()) step->named.push_back({notes->name, grad});
    if (!is_target_.empty()) continue;
    if (notes->sink) {
      if (sinks_.empty()) begin_sinks();
      grad.impl().is_total = false;
      notes->sink->take(*leaf, Tensor(std::move(grad)));
    } else if (leaf && deposits_) {
      deposits_->append(std::array{Tensor(leaf), Tensor(), make_own(std::move(grad))});
    } else if (leaf) {
      deposit(*notes, std::move(grad));
    } else if (notes->retains_grad) {
      deposit(*notes, grad);
    }
  }
  if (step && leaf) step->finished.emplace_back(leaf);
}

// All at once and by their numbers, so that the order of their leaves on the tape does not matter.
void Pass::begin_sinks() {
  leave_trace("averages gradients over several ranks");
  for (const Vertex& vertex : schedule_.vertices()) {
    const Ref<TensorImpl>& leaf = vertex.edge->leaf;
    GradientSink* sink = leaf && vertex.wanted && leaf->notes ? leaf->notes->sink : nullptr;
    if (sink && std::ranges::find(sinks_, sink) == sinks_.end()) sinks_.push_back(sink);
  }
  std::ranges::sort(sinks_, {}, &GradientSink::number);
  const auto reaches = [&](const Tensor& leaf) {
    return leaf.requires_grad() && schedule_.find(edge_to(leaf)) != Schedule::nowhere;
  };
  for (GradientSink* sink : sinks_) sink->begin_pass(reaches, create_graph_);
}

Tensor Pass::gradient_of(const Tensor& target) {
  const Edge edge = edge_to(target);
  const uint32_t index = schedule_.find(edge);
  Tensor* grad = index == Schedule::nowhere
                     ? nullptr
                     : &grads_[schedule_.vertices()[index].first_grad + edge.output];
  if (!grad || !grad->defined())
    return Tensor(kernels::full(target.shape(), 0, target.dtype(), target.device()), target.lod());
  const StateScope mode({.recording = create_graph_});
  narrow(*grad, target.dtype());
  *grad = make_own(std::move(*grad));
  return *grad;
}

// Copies, since the program may have the ids and the seed, and write to them.
void Pass::deposit_rows(const Edge& leaf, const Tensor& ids, const Tensor& rows) {
  const TensorList one = {Tensor(leaf.leaf), Tensor(kernels::pack(ids.array())),
                          Tensor(kernels::pack(rows.array()))};
  deposits_ ? deposits_->append(one) : deposit_all(one);
}

bool is_spent(const Edge& root) {
  if (!root.node || root.node->is_spent) return static_cast<bool>(root.node);
  const Schedule schedule(root, nullptr);
  return std::ranges::any_of(schedule.order(), [&](uint32_t index) {
    return schedule.vertices()[index].edge->node->readers == Node::freed;
  });
}

std::vector<Tensor> gradients_of(const Tensor& y, const Targets& targets,
                                 const BackwardOptions& options) {
  Pass pass("grad", y, options, &targets);
  pass.run_through();
  std::vector<Tensor> grads;
  grads.reserve(targets.tensors.size());
  for (const Tensor& target : targets.tensors) grads.push_back(pass.gradient_of(target));
  return grads;
}

}  // namespace spool::detail
