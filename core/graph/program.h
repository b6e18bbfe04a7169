#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/graph/step.h>

namespace spool::detail::kernels::cpu {
class Interpreter;
}

namespace spool::detail::graph {

/// A stretch of a Trace's steps, and what is to become of the slots that they use.
struct Stretch {
  size_t begin = 0, end = 0;
  std::vector<std::pair<uint32_t, Role>> roles;
  bool operator==(const Stretch&) const = default;
};

/// Runs one of a program's kernels, of the given name.
using Watcher = void (*)(std::string_view name, FunctionRef<void()> run);

/// A stretch of steps, simplified and fused, with a plan of when each slot takes a block from the
/// pool and gives it back. Between its runs it holds no memory for them. One thread may run it.
class Program {
 public:
  Program(const Trace& trace, Stretch stretch);
  ~Program();

  /// On the homes of its own trace, or of one that agrees with it, and with that one's live
  /// attributes. A kept slot's values go to its home's late storage, or else become its home.
  void run(Trace& trace, Watcher watcher = nullptr);

  /// From now on, kernels keep what they make of the captured storages that it only reads. For a
  /// program that is a whole trace, and is about to be replayed.
  void keep_weights(const Trace& trace);

  const Stretch& stretch() const { return stretch_; }
  size_t kernels() const;
  /// A line for each kernel.
  std::string to_string() const;

 private:
  struct Task;

  void plan();
  void run_task(const Task& task, const Trace& trace);
  void run_on_device(const Instruction& instruction, const Step& step, const Trace& trace) const;

  Stretch stretch_;
  std::vector<Ref<Slot>> slots_;
  std::vector<Slot*> outside_, kept_;
  std::vector<Task> tasks_;
  std::vector<Ref<Storage>> blocks_;  // of the slots that are not outside, during a run
  bool has_run_ = false, keeps_weights_ = false;
  Device device_;  // of some task, unless all are on the CPU
};

}  // namespace spool::detail::graph
