#pragma once

#include <spool/core/detail/interception.h>
#include <spool/core/graph/program.h>
#include <spool/core/system/detail/call_site.h>

#include <map>
#include <unordered_map>

namespace spool::detail::graph {

/// Something that a recorded function did, and where.
struct Remark {
  std::string text;
  CallStack stack = {};  ///< empty if there is no one place

  explicit operator bool() const { return !text.empty(); }
  std::string to_string() const;
};

/// A function has launched other steps than those that were replayed in its place.
struct StaleError : ValueError {
  explicit StaleError(Remark found);
  Remark difference;
};

/// What one call of a function launched.
struct Recording {
  Trace trace;
  /// Those that ran it: one, and one more each time that the host needed values.
  std::vector<std::shared_ptr<Program>> programs;
  Remark obstacle;    ///< the first thing that a replay could not do
  Remark difference;  ///< the first from the recording that it was held against
};

/// Puts its thread's launches off, until the host needs values or the recording ends. It then runs
/// them as a Program, in which the storages that are still in use get their memory.
class Recorder : public kernels::Interceptor {
 public:
  /// `earlier` may be null. As far as this recording agrees with it, its programs serve again. If
  /// `strict`, a difference throws before anything after it runs.
  Recorder(const Recording* earlier, bool strict, Watcher watcher);

  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype) override;
  void launch(const Instruction& instruction, Operands inputs, Operands outputs) override;
  void reach(const Array& array, Access access) override;
  void reach_all() override;
  void note_unrepeatable(std::string_view action) override;

  /// Makes the array's storage one that differs from call to call, with the array at its start.
  /// Returns its slot, or nothing if the storage is known already.
  std::optional<uint32_t> give(const Array& array);
  /// The same array on its slot.
  Array placed(const Array& array);
  bool has_made(const Array& array) const;
  const Trace& trace() const { return recording_.trace; }
  /// The count of steps that have run.
  size_t done() const { return done_; }

  /// Runs the rest. The count of storages that it made and that are still in use goes to `alive`.
  Recording finish(size_t& alive);
  /// After an exception: runs the rest without its writes to tensors that were there before.
  void abandon() noexcept;

  /// While this is above 0, a tool is at work. Its launches run at once, and are not recorded.
  int aside = 0;
  /// While this is above 0, the steps are exact.
  int exact = 0;

 protected:
  void note_obstacle(std::string_view action, bool has_place = true);

 private:
  static constexpr uint32_t no_slot = UINT32_MAX;

  struct Entry {
    Ref<Storage> storage;
    Device device;
    DType dtype;
    bool born = false;     // during this recording
    bool filled = false;   // by the host, and by no step since
    bool exposed = false;  // the host may touch it at any time
    uint32_t slot = no_slot;
  };
  // What the recorder knows of a slot beyond the Slot itself.
  struct SlotState {
    Entry* entry;
    bool has_values;          // in its storage
    bool is_pending = false;  // a step that has not run uses it
  };

  Entry& entry_of(const Array& array);
  Slot& add_slot(Entry* entry, Role role, size_t bytes, const Array& model);
  uint32_t constant_slot(const Array& array);
  Array placed_for_writing(const Array& array);
  bool takes_apart(const Instruction& instruction, Operands inputs, Operands outputs);
  void append(Step&& step);
  void materialize(Entry& entry);
  void flush();
  void run_pending();
  void drop_dead();

  const Recording* earlier_;
  bool strict_;
  Watcher watcher_;
  Recording recording_;
  std::unordered_map<const Storage*, Entry> entries_;
  std::vector<SlotState> states_;
  std::vector<uint32_t> pending_slots_;
  std::map<std::pair<size_t, uint64_t>, uint32_t> numbers_;  // small constants, by size and bits
  size_t done_ = 0;
  size_t last_with_list_ = 0;
  std::vector<const Storage*> with_memory_;  // of those born
  size_t held_bytes_ = 0, sweep_at_ = 0;
};

}  // namespace spool::detail::graph
