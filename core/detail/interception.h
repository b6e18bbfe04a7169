#pragma once

#include <atomic>
#include <string_view>

namespace spool::detail {

namespace kernels {
class Interceptor;
}

/// The threads that have an Interceptor. While there are none, an op pays one test for them.
inline constinit std::atomic<int> intercepted_threads = 0;

inline bool any_interception() { return intercepted_threads.load(std::memory_order_relaxed) != 0; }

kernels::Interceptor* threads_interceptor();

/// The calling thread's, or null.
inline kernels::Interceptor* interceptor() {
  return any_interception() ? threads_interceptor() : nullptr;
}

/// Gives the calling thread an Interceptor, or with null none, for as long as it lives.
class Interception {
 public:
  explicit Interception(kernels::Interceptor* inner);
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;
  ~Interception();

 private:
  kernels::Interceptor* outer_;
};

/// Says that the running function does something that no instruction stands for, so that it cannot
/// be replayed. `deed` follows the word "it", as in "seeds a generator".
void note_unrepeatable(std::string_view deed);

}  // namespace spool::detail
