#pragma once

#include <spool/core/array.h>
#include <spool/core/base/pinned.h>

#include <atomic>
#include <utility>

namespace spool::detail {

namespace kernels {

struct Instruction;
struct Operands;

/// Stands between a thread's ops and the back ends, and sees all that they do to elements.
/// compile() records through one, and vmap() batches through one.
class Interceptor : Pinned {
 public:
  Interceptor() = default;
  virtual ~Interceptor() = default;

  /// For each new Array.
  virtual Ref<Storage> make_storage(Device device, size_t bytes, DType dtype, bool is_for_host) = 0;
  virtual void launch(const Instruction& instruction, Operands inputs, Operands outputs) = 0;
  /// Comes before code other than a kernel touches the elements.
  virtual void reach(const Array& array, Access access) = 0;
  /// Comes before work is shared out to other threads, which may touch any elements.
  virtual void reach_all() = 0;

  /// From so many elements on, putting a launch off costs little beside its work.
  static constexpr int64_t large_elements = 32768;
  /// While this holds, it is not told of smaller arrays on the CPU, nor of launches that write only
  /// to such arrays of the thread's present `storage_era`. Those only set `has_launched`.
  bool lets_small_pass = false, has_launched = false;
};

}  // namespace kernels

/// The threads that have an Interceptor. While there are none, an op pays one test for them.
inline constinit std::atomic<int> intercepted_threads = 0;

inline bool any_interception() { return intercepted_threads.load(std::memory_order_relaxed) != 0; }

extern constinit thread_local kernels::Interceptor* threads_interceptor;

/// The calling thread's, or null.
inline kernels::Interceptor* interceptor() {
  return any_interception() ? threads_interceptor : nullptr;
}

/// Gives the calling thread an Interceptor, or with null none, for as long as it lives.
class Interception : Pinned {
 public:
  explicit Interception(kernels::Interceptor* inner)
      : outer_(std::exchange(threads_interceptor, inner)), counts_(inner && !outer_) {
    if (counts_) ++intercepted_threads;
  }
  ~Interception() {
    threads_interceptor = outer_;
    if (counts_) --intercepted_threads;
  }

 private:
  kernels::Interceptor* outer_;
  bool counts_;
};

}  // namespace spool::detail
