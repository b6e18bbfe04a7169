#pragma once

#include <spool/core/graph/program.h>

#include <deque>
#include <unordered_map>

namespace spool::detail::graph {

/// Some launches, ready to run on any storages of the same kinds.
struct Recording {
  /// Runs them on `homes`, and empties those again. After a failure, what they have not made is
  /// NaN.
  void run(Backup& backup, bool is_last, Watcher watcher);

  std::vector<Home> homes;       ///< by slot
  std::vector<uint32_t> bound;   ///< the slots that have a home only for one run
  std::vector<Ref<Slot>> kept;   ///< those among them that it makes for its caller
  std::deque<Program> programs;  ///< the exact steps, and then the others
  size_t instructions = 0;
};

/// Gives a late storage memory, and with `spoilt`, fills it with NaN.
void give_memory(Storage& storage, DType dtype, Device device, bool spoilt = false);

/// Puts launches off, and makes them into a Recording. The first steps are *exact*: they give the
/// bits that they give when they run at once, so it makes no difference whether they were put off.
class Recorder : Pinned {
 public:
  /// A late storage, which the steps will fill.
  void add_made(Storage& storage, Device device, DType dtype);
  /// One that the host is about to fill with the same values for each run.
  void add_constant(Storage& storage, DType dtype);
  /// One that is another at each run, in which the operands lie `shift` bytes in. False if the
  /// storage is known already.
  bool add_given(Storage& storage, int64_t shift, Device device, DType dtype);

  /// Decomposes what would be decomposed when it runs, by further launches. False for the rest.
  bool takes_apart(const Instruction& instruction, Operands inputs, Operands outputs,
                   bool exact) const;
  /// With `exact`, a step after the first ones is exact too.
  void add(const Instruction& instruction, Operands inputs, Operands outputs, bool exact);
  /// What the exact steps have made counts as outside for the later ones.
  void end_exact_steps() { exact_steps_ = std::min(exact_steps_, steps_.size()); }
  bool is_exact() const { return exact_steps_ == SIZE_MAX; }

  size_t steps() const { return steps_.size(); }
  bool writes_to(const Storage& storage) const;
  std::optional<uint32_t> slot_for(const Storage& storage) const;
  /// Whether some step uses a storage that it was told nothing of.
  bool has_met_a_stranger() const { return has_met_a_stranger_; }

  /// The storages that it makes and that have other owners are kept. Unless the Recording is
  /// `for_reuse`, it is optimized only where one run gains by that.
  Recording finish(bool for_reuse, bool ends_call);

 private:
  static constexpr uint32_t no_slot = UINT32_MAX;

  enum class Kind : uint8_t { given, constant, made };
  struct Entry {
    Ref<Storage> storage;
    Device device;
    DType dtype;
    Kind kind;
    int64_t shift = 0;
    bool is_early = false;  // made among the exact steps
    bool is_written = false;
    uint32_t slot = no_slot;
  };

  Array placed(const Array& array, bool for_writing);
  Draft draft_of(size_t begin, size_t end, const std::vector<Role>& roles);

  std::unordered_map<const Storage*, Entry> entries_;
  std::deque<Step> steps_;
  std::vector<Ref<Slot>> slots_;
  std::vector<Entry*> owners_;  // by slot
  const Step* last_with_list_ = nullptr;
  size_t exact_steps_ = SIZE_MAX;
  int64_t elements_ = 0;  // of the operands of the steps that are not exact
  bool has_met_a_stranger_ = false;
};

}  // namespace spool::detail::graph
