#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/detail/substitution.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/observer.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/random/random.h>
#include <spool/transforms/detail/segment_checksums.h>
#include <spool/transforms/recompute.h>

#include <optional>
#include <unordered_set>

namespace spool {
namespace {

// A segment with its arguments, and what one run of it showed.
struct Segment {
  std::function<Tensor()> run;
  RandomState random = current_generator().state();
  Device device = default_device();
  Inputs reads = {};         ///< its arguments and the parameters that it reaches, each once
  Tensor first_result = {};  ///< until the first forward takes it
  /// The other tensors from outside that it reads, and their values then.
  std::vector<std::pair<Tensor, detail::SavedValue>> constants = {};
  uint64_t start = detail::Node::tick();

  /// Runs it again, with the same random numbers.
  Tensor repeat() const {
    const detail::Replaying again;
    const detail::Exactly same_bits;
    Generator generator(random);
    const UseGenerator same_numbers(generator);
    const UseDevice same_default(device);
    const detail::StateScope recording({});
    const detail::OwnWritesOnly own;
    return run();
  }
};

// Finds the tensors that a segment reads, and has not made.
class ReadFinder final : public detail::Observer {
 public:
  ReadFinder(Segment& segment, const detail::OwnWritesOnly& own) : segment_(segment), own_(own) {}

  void add(const Tensor& tensor) {
    if (seen_.insert(&tensor.impl()).second) segment_.reads.push_back(tensor);
  }

  void add_if_outside(const Tensor& tensor) {
    const detail::Ref<detail::Node>& maker = tensor.on_tape().edge.node;
    if (tensor.requires_grad()) {
      if (!maker || maker->sequence < start_) add(tensor);
    } else if (!own_.has_made(tensor.array()) && seen_.insert(&tensor.impl()).second) {
      segment_.constants.emplace_back(tensor, tensor.detach()).second.seal();
    }
  }

  void after_forward(detail::Node& /*node*/, const detail::Call& call,
                     bool /*in_backward*/) override {
    for (const Tensor& input : call.inputs) add_if_outside(input);
  }

 private:
  Segment& segment_;
  const detail::OwnWritesOnly& own_;
  uint64_t start_ = detail::Node::now();
  std::unordered_set<const void*> seen_;
};

// A result shares no memory with what was there, whether it is recorded or not.
Tensor as_new(const Tensor& y, const detail::OwnWritesOnly& own) {
  return own.has_made(y.array()) ? y : clone(y);
}

class Recompute final : public Operator {
 public:
  explicit Recompute(std::shared_ptr<Segment> segment) : segment_(std::move(segment)) {}

  std::string_view name() const override { return "Recompute"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    for (const Tensor& input : in) save(input);
    uint64_t start = segment_->start;
    Tensor y = std::exchange(segment_->first_result, {});
    if (!y.defined()) {  // the checker's replay
      start = detail::Node::tick();
      y = compute(in);
    }
    checksums_.emplace(y, in, start, segment_->start);
    return y.detach();
  }

  Gradients backward(const Tensor& grad) override {
    Inputs in;
    for (size_t i = 0; i < segment_->reads.size(); ++i) in.push_back(saved(i));

    const bool create_graph = is_grad_enabled();
    const detail::Frame* frame = detail::tape_state().frame;
    const detail::StateScope recording({});
    const uint64_t start = detail::Node::tick();
    const Tensor y = compute(in);
    detail::SegmentChecksums(y, in, start, segment_->start).require_same(*checksums_, in);
    const std::vector<Tensor> found =
        y.requires_grad()
            ? gradients_of(y, detail::boundary_at(in), {.seed = grad, .create_graph = create_graph})
            : std::vector<Tensor>();

    Gradients grads;
    auto next = found.begin();
    for (const Tensor& input : in) {
      grads.push_back(!input.requires_grad() ? Tensor()
                      : found.empty()        ? zeros_like(input)
                                             : *next++);
    }
    // A write may have made a tensor that the segment holds lead back here.
    if (frame->last_run) segment_.reset();
    return grads;
  }

 private:
  // The segment holds its own handles. `in` differs from them after a write, where it has copies of
  // borrowed memory, and when the checker replays this.
  Tensor compute(Inputs in) const {
    Inputs handles = segment_->reads;
    for (const auto& [handle, then] : segment_->constants) {
      const Tensor values = then.restored();  // if they are spoilt, the checksums decide
      handles.push_back(handle);
      in.push_back(values.defined() ? values : handle.detach());
    }
    detail::Substitution substitution(handles);
    substitution.use(in);
    const Tensor y = segment_->repeat();
    return attach(y.array(), y.lod(), detail::edge_to(y));
  }

  std::shared_ptr<Segment> segment_;
  std::optional<detail::SegmentChecksums> checksums_;
};

}  // namespace

Tensor recompute(Function segment, const Inputs& inputs) {
  if (!segment) throw ValueError("recompute: the function is empty");
  const detail::OwnWritesOnly own;
  if (!is_grad_enabled()) {
    const detail::OwnWritesOnly runs_once(false);
    return as_new(segment(inputs), own);
  }
  detail::leave_trace("uses recompute()");
  if (detail::an_observer_looks_inside()) return as_new(segment(inputs), own);

  const auto shared = std::make_shared<Segment>();
  // The tape must not hold a handle that a write can move on, or that frees a retained gradient.
  Inputs held = inputs;
  for (Tensor& input : held) {
    if (!input.impl().has_trained || input.impl().original)
      input = detail::attach(input.array(), input.lod(), detail::edge_to(input));
  }
  shared->run = [segment = std::move(segment), held] { return segment(held); };
  {
    // Recorded, so that the segment means what it would mean anywhere else. Forward drops its tape.
    ReadFinder finder(*shared, own);
    const detail::Exactly same_bits;
    for (const Tensor& input : held) finder.add(input);
    shared->first_result = shared->run();
    finder.add_if_outside(shared->first_result);
  }
  return as_new(record<Recompute>(shared->reads, shared), own);
}

detail::Entries detail::recompute_ops() {
  const auto noisy = [](const Tensor& x, const Tensor& scale) {
    const auto segment = [scale](const Inputs& in) {
      return sin(in[0] * scale) * rand_like(in[0]);
    };
    return recompute(segment, {x});
  };
  return {{"Recompute",
           "runs the segment again, and takes its gradients",
           {{noisy, {{2, 3}, {3}}}, {noisy, {{0, 3}, {3}}}}}};
}

}  // namespace spool
