#pragma once

#include <spool/core/system/detail/call_site.h>
#include <spool/transforms/detail/trace.h>
#include <spool/transforms/detail/undoer.h>

namespace spool::detail {

/// Runs the calls of one compiled function, one at a time.
///
/// A call is cut into *runs* wherever the host needs values. A run starts out *following* the
/// trace: each thing that f does is compared with the next entry, and a call only hands out
/// placeholders. At the end entry, its programs run. Where f does something else, the entries so
/// far are done again the ordinary way, into those placeholders, and the run goes on that way:
///
/// - If it *learns*, all launches go to a Recorder, and it adds entries to the trace.
/// - If not, launches run at once, until a large one starts a Recorder.
///
/// The steps before the first large one are exact in either case, so all ways give the same bits.
class Tracer final : public Undoer {
 public:
  /// One that is not `for_reuse` never learns.
  explicit Tracer(bool for_reuse) : Undoer(Purpose::compiling), for_reuse_(for_reuse) {}

  /// Returns whether all of f followed the trace.
  bool call(FunctionRef<void()> f);

  /// Those of the latest call, or the first few.
  std::span<const std::shared_ptr<graph::Recording>> recordings() const { return recordings_; }
  /// Why the latest call did not follow the trace, or "".
  std::string obstacle() const;

  TensorList hear(const Heard& heard, const Inputs& inputs) override;
  Tensor follow(const void* kind, const TensorImpl* a, const TensorImpl* b) override;
  void leave_trace(std::string_view action) override;
  bool has_traced(const TensorImpl& impl) const override {
    return impl.traced_as < values_.size() && values_[impl.traced_as].impl == &impl;
  }
  bool forget(TensorImpl& impl) override;

  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype, bool is_for_host) override;
  void launch(const kernels::Instruction& instruction, kernels::Operands inputs,
              kernels::Operands outputs) override;
  void reach(const Array& array, Access access) override;
  void reach_all() override { end_run(false); }

 private:
  using Instruction = kernels::Instruction;
  using Operands = kernels::Operands;

  /// A storage of the run.
  struct Held {
    /// One that the run makes.
    Held(Storage& made, Device its_device, DType its_dtype)
        : storage(&made), device(its_device), dtype(its_dtype), is_made(true) {}
    explicit Held(const Array& met)
        : storage(&met.storage()),
          owner(Ref<Storage>::share(*storage)),
          shift(met.offset()),
          version(storage->version()),
          device(met.device()),
          dtype(met.dtype()),
          is_made(false) {}

    Storage* storage;
    Ref<Storage> owner;  ///< none while a placeholder's value holds it
    int64_t shift = 0;
    uint64_t version = 0;  ///< when it was met
    Device device;
    DType dtype;
    bool is_made;
    bool is_written = false;
  };
  /// A tensor of the run.
  struct Value {
    Tensor tensor;
    const TensorImpl* impl;           ///< null once it has changed
    Entry::Result* result = nullptr;  ///< whose placeholder it is
    bool may_be_spare = false;        ///< and it alone holds its storage for the run
    bool has_history = false;         ///< from before the run
  };
  /// Counts a number up for as long as it lives.
  struct Inside : detail::Pinned {
    explicit Inside(int& count) : count_(++count) {}
    ~Inside() { --count_; }

   private:
    int& count_;
  };

  // tracer.cpp: runs, and where launches go.
  bool is_tracing() const { return is_following_ || is_learning_; }
  void begin_run();
  void end_run(bool is_last);
  void run_recording(const std::shared_ptr<graph::Recording>& recording, bool is_last);
  void clear_run();
  void roll_back() noexcept;
  TensorList hear_steady(const Heard& heard, const Inputs& inputs);
  void launch_steady(const Instruction& instruction, Operands inputs, Operands outputs);
  void pass_on(const Instruction& instruction, Operands inputs, Operands outputs);
  void take_in(Storage& storage, Device device, DType dtype);
  void begin_large_steps();

  // keys.cpp: numbering what f uses, and describing what it does.
  Held& add_made(Storage& storage, Device device, DType dtype) {
    storage.traced_as = static_cast<uint32_t>(storages_.size());
    return storages_.emplace_back(storage, device, dtype);
  }
  bool has_made(const Storage& storage) const {
    return storage.traced_as < storages_.size() && storages_[storage.traced_as].storage == &storage;
  }
  uint32_t find_storage(const Storage& storage) const;
  uint32_t find_value(const TensorImpl& impl) const;
  class Key;
  void begin_key(Entry::Kind kind, int64_t word) {
    key_.clear();
    *key_.extend(1) = word << 3 | static_cast<int64_t>(kind);
  }
  void describe(Key& key, const Array& array);
  uint32_t describe(Key& key, const Tensor& tensor);
  // These return whether the key is the likeliest next entry's. If not, it is in key_.
  bool describe_call(const Heard& heard, const Inputs& inputs);
  bool describe_launch(const Instruction& instruction, Operands inputs, Operands outputs);
  void describe_end(bool is_last);
  Entry::Placed placed(const Array& array);
  Array on_storage(const Entry::Placed& place) const;

  // following.cpp
  Entry* step(bool is_likeliest = false);
  TensorList hand_out(Entry& entry, const Inputs& inputs);
  Tensor make_placeholder(Entry::Result& result, const Tensor* first_input);
  Tensor hand_out(Entry::Result& result, Tensor&& tensor);
  void follow_to_end(const Entry::End& end, bool is_last);
  void retire_stubs();
  void stop_following(bool learns);
  void do_again(Entry& entry, Inputs& twins, uint32_t& next_value);

  // learning.cpp
  Entry& add_entry(Entry::Kind kind);
  TensorList learn_call(const Heard& heard, const Inputs& inputs, size_t first_newcomer);
  void learn_result(Entry& entry, const Tensor& result, const Inputs& inputs);
  void learn_launch(const Instruction& instruction, Operands inputs, Operands outputs);
  std::unique_ptr<Entry::End> prepare_end();
  void learn_end(std::unique_ptr<Entry::End> end);

  // Of the function.
  bool for_reuse_;
  TraceTree trace_;
  Ref<Storage> nowhere_;  // under the arrays of the trace
  Ref<Node> stub_;
  std::string action_;  // by which the trace was last left
  CallStack action_stack_;

  // Of the call.
  graph::Backup backup_;
  std::vector<std::shared_ptr<graph::Recording>> recordings_;
  bool has_followed_ = true;
  bool has_learnt_ = true;  // all that it has not followed

  // Of the run.
  bool is_following_ = false, is_learning_ = false, ends_after_call_ = false;
  int in_recorder_ = 0;
  std::optional<graph::Recorder> recorder_;
  Entry* at_ = nullptr;
  Entry* first_ = nullptr;
  Words key_, attributes_;
  std::vector<Held> storages_;
  std::vector<Value> values_;
  std::vector<Ref<TensorImpl>> leaves_;
  PointerMap<uint32_t> storage_ids_, value_ids_, leaf_ids_;
  std::vector<std::unique_ptr<Entry>> learnt_;
  std::vector<const Storage*> births_;  // in the call that is being learnt
  const Entry* repeated_ = nullptr;     // the call that is being done again
  uint32_t repeated_births_ = 0;
  std::unordered_map<size_t, const Entry*> launches_;  // those that are live, by their steps
};

}  // namespace spool::detail
