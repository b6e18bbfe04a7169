#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/graph/backup.h>
#include <spool/core/graph/draft.h>
#include <spool/core/kernels/cpu/loop/binder.h>

namespace spool::detail::graph {

/// Runs one of a program's kernels, of the given name.
using Watcher = void (*)(std::string_view name, FunctionRef<void()> run);

/// Some steps, simplified and fused, with a plan of when each slot takes a block from the pool and
/// gives it back. Between its runs it holds no memory for them. One thread may run it.
///
/// Its small steps on the CPU are *bound*: each is some calls of kernels, with their arguments.
class Program {
 public:
  /// Unless it `optimizes`, the steps run as they are. Unless it `ends_call`, its caller may catch
  /// an error and go on, so what comes before a step that fails has happened.
  Program(Draft draft, bool optimizes, bool ends_call);
  ~Program();

  /// A kept slot's values go to its home's late storage, or else become its home. What it
  /// overwrites goes to the backup, except by its last writes if nothing can fail after this run.
  void run(std::span<Home> homes, Backup& backup, bool is_last, Watcher watcher);

  /// Visits the instructions that have live attributes, with their steps' origins.
  void for_each_live(FunctionRef<void(size_t, Instruction&)> visit);
  size_t kernels() const;
  /// A line for each kernel.
  std::string to_string() const;

 private:
  struct Task;

  void plan();
  void plan_arena();
  void bind();
  void take_memory(std::span<Home> homes);
  void run_tasks(std::span<const Home> homes, Backup& backup, bool is_last, Watcher watcher,
                 size_t& done);
  void hand_over(const Slot& kept, std::span<Home> homes);
  Array at_home(const Array& operand, std::span<const Home> homes) const;
  void run_task(const Task& task, std::span<const Home> homes, Backup* backup);

  std::vector<Ref<Slot>> slots_;
  std::vector<Slot*> outside_, kept_;
  std::vector<Slot*> small_kept_;  // which have their memory from the start
  std::vector<Task> tasks_;
  kernels::cpu::Binder binder_;
  size_t last_writes_ = 0;
  std::vector<Ref<Storage>> blocks_;  // of the slots that are not outside, during a run
  // The small temporaries lie in one block. They still point into it where the next lies there too.
  std::vector<std::pair<Slot*, int64_t>> in_arena_;
  int64_t arena_bytes_ = 0;
  const std::byte* last_arena_ = nullptr;
  bool has_run_ = false;
  Device device_;  // of some task, unless all are on the CPU
};

}  // namespace spool::detail::graph
