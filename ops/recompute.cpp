#include <spool/autograd/detail/pass.h>
#include <spool/autograd/detail/substitution.h>
#include <spool/autograd/observer.h>
#include <spool/core/kernels/fast_paths/checksum.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/random.h>
#include <spool/ops/recompute.h>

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

  /// Runs it again, with the same random numbers.
  Tensor repeat() const {
    Generator generator(random);
    const UseGenerator same_numbers(generator);
    const UseDevice same_default(device);
    const detail::Replaying again;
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

[[noreturn]] void refuse_changed_segment(const kernels::Complaint& /*complaint*/,
                                         int64_t /*number*/) {
  throw TapeError(
      "Checkpoint: the segment gives another result than in the forward pass. A tensor, "
      "a mode or a variable that it uses has changed since.");
}

class Recompute final : public Operator {
 public:
  explicit Recompute(std::shared_ptr<Segment> segment) : segment_(std::move(segment)) {}

  // Programs look it up in the registry by this name.
  std::string_view name() const override { return "Checkpoint"; }

  Tensor forward(Inputs in) override {
    for (const Tensor& input : in) save(input);
    Tensor y = std::exchange(segment_->first_result, {});
    if (!y.defined()) y = compute(in).detach();  // the checker's replay
    checksum_ = kernels::checksum(y.array());
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    Inputs in;
    for (size_t i = 0; i < segment_->reads.size(); ++i) in.push_back(saved(i));
    detail::Targets targets{.tensors = {}, .are_boundary = true};
    for (const Tensor& input : in) {
      if (input.requires_grad()) targets.tensors.push_back(input);
    }

    const bool create_graph = is_grad_enabled();
    const detail::StateScope recording({});
    const Tensor y = compute(in);
    // The same ops on the same values give the same bits.
    const kernels::Complaint changed{refuse_changed_segment, "recompute", y.shape()};
    if (y.shape() != grad.shape()) changed.raise(changed, 0);
    kernels::check(kernels::map(Formula::subtract, kernels::checksum(y.array()), *checksum_),
                   {1, changed});
    const std::vector<Tensor> found =
        y.requires_grad() ? gradients_of(y, targets, {.seed = grad, .create_graph = create_graph})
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
  // The segment holds its own handles. They differ from `in` only when the checker replays this.
  Tensor compute(const Inputs& in) const {
    if (std::ranges::equal(in, segment_->reads, &Tensor::is_same)) return segment_->repeat();
    const detail::Substitution substitution(segment_->reads);
    substitution.use(in);
    const Tensor y = segment_->repeat();
    return attach(y.array(), y.lod(), detail::edge_to(y));
  }

  std::shared_ptr<Segment> segment_;
  std::optional<Array> checksum_;
};

}  // namespace

Tensor recompute(Function segment, const Inputs& inputs) {
  if (!segment) throw ValueError("checkpoint: the function is empty");
  if (!is_grad_enabled()) return segment(inputs);

  const auto shared = std::make_shared<Segment>();
  shared->run = [segment = std::move(segment), inputs] { return segment(inputs); };
  {
    // Recorded, so that the segment means what it would mean anywhere else. Its tape is dropped.
    ReadFinder finder(shared->reads);
    for (const Tensor& input : inputs) finder.add(input);
    const Tensor result = shared->run();
    finder.add_if_outside(result);
    shared->first_result = result.detach();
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
  return {{"Checkpoint",
           "runs the segment again, and takes its gradients",
           {{noisy, {{2, 3}, {3}}}, {noisy, {{0, 3}, {3}}}}}};
}

}  // namespace spool
