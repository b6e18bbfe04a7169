#pragma once

#include <spool/autograd/node.h>
#include <spool/core/graph/recorder.h>

#include <functional>
#include <unordered_set>

namespace spool::detail {

/// A change of state outside the tensors, such as an optimizer's counts, that a replay repeats.
class Effect {
 public:
  virtual ~Effect() = default;
  /// Makes the change once more, and sets the live attributes that follow from it.
  virtual void apply(graph::Trace& trace) = 0;
  virtual void undo() noexcept = 0;
};

/// A tensor from outside, as a function found it.
struct OutsideTensor {
  explicit OutsideTensor(TensorImpl& impl);
  bool holds() const;
  /// Whether Module::to has given it other memory.
  bool has_moved() const { return &tensor->array.storage() != storage.get(); }

  Ref<TensorImpl> tensor;
  Ref<Storage> storage;
  int64_t tape_status;
};

/// What a tensor's place on the tape means to the ops, as a number.
int64_t tape_status_of(const TensorImpl& impl);

/// What a function does with the grad() of one leaf.
struct GradUse {
  enum class State : uint8_t { none, plain, other };
  static State state_of(const Tensor& grad);

  Ref<TensorImpl> leaf;
  bool reads;  ///< and otherwise it starts by replacing the gradient
  Tensor before = {};
  std::optional<uint32_t> slot = {};  ///< of `before`, which is given
};

/// Records a call: its launches, and all else of spool's that it reads or changes.
class Capture final : public graph::Recorder {
 public:
  Capture(const graph::Recording* earlier, bool strict, graph::Watcher watcher,
          const Inputs& arguments);
  ~Capture() override;

  void note_unrepeatable(std::string_view action) override;
  using Recorder::note_obstacle;

  /// Comes before a tensor is read, written or changed.
  void note_use(TensorImpl& impl);
  /// Comes before a tensor's grad() is read or added to, or else replaced.
  void note_grad(TensorImpl& impl, bool reads);
  /// A backward pass will run the node, and unless it `retains` them, free its saved values.
  void note_run(const Node& node, bool retains);
  /// A replay needs `holds` to be true. Only the first for each `subject` counts.
  void require(const void* subject, std::function<bool()> holds);
  /// For a change that has been made, and whose steps come from now on.
  void add_effect(std::shared_ptr<Effect> effect);

  /// Whether a backward pass from a result of this call would be a second one.
  bool is_spent(const Tensor& result) const;
  /// Forgets the leaves that the call made for itself, and has dropped.
  void drop_own_leaves();
  /// After an exception: takes back all that has not run.
  void roll_back() noexcept;

  const RandomState random_before;
  std::vector<OutsideTensor> outside_tensors;
  std::vector<GradUse> grad_uses;
  std::vector<std::function<bool()>> conditions;
  std::vector<std::shared_ptr<Effect>> effects;

 private:
  Generator& generator_;
  uint64_t start_ = Node::tick();
  std::unordered_set<const void*> seen_, seen_grads_;
  std::vector<size_t> effect_starts_;
  std::vector<uint64_t> spent_;  // nodes, by their sequence
  Interception interception_{this};
};

Capture* threads_capture();

/// The Capture that is recording on the calling thread, or null.
inline Capture* capture() { return any_interception() ? threads_capture() : nullptr; }

/// Counts up one of the calling thread's Capture's counters, if it has one, for as long as it
/// lives.
template <int graph::Recorder::* Counter>
class CaptureMode : Pinned {
 public:
  CaptureMode() {
    if (capture_) ++(capture_->*Counter);
  }
  ~CaptureMode() {
    if (capture_) --(capture_->*Counter);
  }

 private:
  Capture* capture_ = capture();
};

/// Ops run at once and are not recorded: a tool's, and those that set up state for all later calls.
using Aside = CaptureMode<&graph::Recorder::aside>;
/// Recorded ops give the bits that they give outside compile().
using Exactly = CaptureMode<&graph::Recorder::exact>;

}  // namespace spool::detail
