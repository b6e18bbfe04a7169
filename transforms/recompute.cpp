#include <spool/autograd/detail/capture.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/detail/substitution.h>
#include <spool/autograd/observer.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/random/random.h>
#include <spool/transforms/detail/segment_checksums.h>
#include <spool/transforms/recompute.h>

#include <optional>

namespace spool {
namespace {

// A segment with its arguments, and what one run of it showed.
struct Segment {
  std::function<Tensor()> run;
  RandomState random = current_generator().state();
  Device device = default_device();
  Inputs reads = {};         ///< its arguments and the parameters that it reaches, each once
  Tensor first_result = {};  ///< until the first forward takes it
  uint64_t start = detail::Node::tick();

  /// Runs it again, with the same random numbers.
  Tensor repeat() const {
    const detail::Replaying again;
    const detail::Exactly same_bits;
    Generator generator(random);
    const UseGenerator same_numbers(generator);
    const UseDevice same_default(device);
    const detail::StateScope recording({});
    return run();
  }
};

// Finds the tensors that require a gradient and were on the tape before the segment began.
class ReadFinder final : public detail::Observer {
 public:
  explicit ReadFinder(Inputs& reads) : reads_(reads) {}

  void add(const Tensor& tensor) {
    if (seen_.insert(&tensor.impl()).second) reads_.push_back(tensor);
  }

  void add_if_outside(const Tensor& tensor) {
    const detail::Ref<detail::Node>& maker = tensor.impl().edge.node;
    if (tensor.requires_grad() && (!maker || maker->sequence < start_)) add(tensor);
  }

  void after_forward(detail::Node& /*node*/, const detail::Call& call,
                     bool /*in_backward*/) override {
    for (const Tensor& input : call.inputs) {
      add_if_outside(input);
    }
  }

 private:
  Inputs& reads_;
  uint64_t start_ = detail::Node::now();
  std::unordered_set<const void*> seen_;
};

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
    return grads;
  }

 private:
  // The segment holds its own handles. `in` differs from them where it has copies of borrowed
  // memory, and when the checker replays this.
  Tensor compute(const Inputs& in) const {
    detail::Substitution substitution(segment_->reads);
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
  if (!is_grad_enabled() || detail::an_observer_looks_inside()) return segment(inputs);

  const auto shared = std::make_shared<Segment>();
  // The tape must not hold the handle that a retained gradient is freed with.
  Inputs held = inputs;
  for (Tensor& input : held) {
    if (input.impl().retains_grad)
      input = detail::attach(input.array(), input.lod(), detail::edge_to(input));
  }
  shared->run = [segment = std::move(segment), held] { return segment(held); };
  {
    // Recorded, so that the segment means what it would mean anywhere else. Forward drops its tape.
    ReadFinder finder(shared->reads);
    const detail::Exactly same_bits;
    for (const Tensor& input : held) finder.add(input);
    shared->first_result = shared->run();
    finder.add_if_outside(shared->first_result);
  }
  return record<Recompute>(shared->reads, shared);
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
