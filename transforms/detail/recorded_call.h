#pragma once

#include <spool/autograd/detail/capture.h>

namespace spool::detail {

using ListFunction = FunctionRef<TensorList(const Inputs&)>;

/// One recorded call of a compiled function, with all that it takes to repeat it on other
/// arguments of the same kind.
class RecordedCall {
 public:
  /// Records f and runs it. `earlier` and `strict` are as for a Recorder.
  RecordedCall(ListFunction f, const Inputs& arguments, const RecordedCall* earlier, bool strict,
               TensorList& results);

  /// Whether the modes, gradients and tensors that f found are as they were then.
  bool applies_to(const Inputs& arguments) const;
  /// Whether a tensor that f captured has been moved for good.
  bool is_obsolete() const;
  /// Whether the program has dropped a tensor that f captured, so that f now means another.
  bool has_lost_a_tensor() const;

  /// Tells apart the tensors that are given to it: the arguments, and the gradients that it reads.
  using Identities = SmallVector<uint64_t, 16>;
  Identities identify(const Inputs& arguments) const;
  /// The same for the recorded call itself.
  const Identities& identities() const { return identities_; }
  /// Whether those share no storage with each other, unless they did, nor with a captured tensor.
  bool keeps_apart(const Inputs& arguments) const;

  bool can_replay() const { return can_replay_; }
  TensorList replay(const Inputs& arguments);

  const graph::Recording& recording() const { return recording_; }

 private:
  struct Grad {
    Ref<TensorImpl> leaf;  // empty for an argument's
    size_t argument;
    bool reads;
    GradUse::State before;
    std::optional<uint32_t> slot;  // of what it reads
    bool stays;                    // the tensor that it read is still the gradient
    std::optional<Array> after;    // on its slot
  };
  struct Output {
    std::optional<Array> values;  // on its slot
    Lod lod;
  };

  TensorList run_and_copy(ListFunction f, const Inputs& arguments, Capture& capture);
  size_t take_grads(const Inputs& arguments, Capture& capture);
  void study_trace();
  static Tensor leaf_of(const Grad& grad, const Inputs& arguments);
  void for_each_given(const Inputs& arguments,
                      FunctionRef<void(uint32_t, const Array&)> visit) const;
  Array take(const Array& placed) const;
  void clear_homes();

  graph::Recording recording_;
  bool can_replay_ = false;
  Identities identities_;
  std::vector<std::optional<uint32_t>> argument_slots_;
  std::vector<OutsideTensor> outside_tensors_;
  std::vector<std::function<bool()>> conditions_;
  std::vector<std::shared_ptr<Effect>> effects_;
  std::vector<Grad> grads_;
  std::vector<Output> outputs_;

  uint64_t random_blocks_ = 0;
  std::vector<std::pair<size_t, uint64_t>> draws_;  // steps, and where they start among the blocks
  std::vector<uint32_t> written_;                   // outside slots
  std::vector<uint32_t> passing_;                   // slots that have a home only during a call
  std::vector<const Storage*> captured_;            // sorted
};

}  // namespace spool::detail
