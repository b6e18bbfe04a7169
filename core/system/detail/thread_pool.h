#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/base/pinned.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <thread>

namespace spool::detail {

/// Workers that help one thread, their owner, through a list of tasks.
///
/// Each member starts on its own share of the list, so the same data meets the same core from one
/// op to the next. Then it takes what the others have left. So the owner never waits for a worker
/// that has not begun, as when another process has its core.
class ThreadPool : Pinned {
 public:
  ThreadPool() = default;
  ~ThreadPool();

  /// Calls task(0) up to task(count - 1), which must not throw, on at most `threads` threads.
  void run(int threads, int64_t count, FunctionRef<void(int64_t)> task);

 private:
  enum State : int { idle, invited, working };  // NOLINT(performance-enum-size): a futex is an int

  struct alignas(64) Member {
    std::atomic<int> invitations = 0;
    std::atomic<int> state = idle;
    std::atomic<int64_t> next = 0;  ///< of its share of the tasks
    int64_t end = 0;
    std::thread thread;  ///< none for the first member, which is the owner
  };

  void grow(size_t size);
  void serve(Member& member, size_t place);
  void work(size_t place);

  std::deque<Member> members_{1};
  std::atomic<bool> closing_ = false;

  // The list at hand.
  const FunctionRef<void(int64_t)>* task_ = nullptr;
  size_t team_ = 0;
  int64_t batch_ = 1;
};

}  // namespace spool::detail
