#include <spool/core/error.h>
#include <spool/core/parallel.h>

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string_view>

namespace spool {
namespace {

constinit std::atomic<int> thread_count = 0;  // 0 until it is set or first needed
constinit std::atomic<bool> count_was_set = false;
constinit std::atomic<bool> forked = false;

// libgomp waits for ever for the threads that a forked child does not have.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

int default_thread_count() {
  const char* setting = std::getenv("SPOOL_NUM_THREADS");
  // OpenMP's own default follows OMP_NUM_THREADS and the affinity mask.
  if (!setting || *setting == '\0') return std::min(omp_get_max_threads(), max_threads);
  const std::string_view text = setting;
  int count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
  if (end != text.end() || count < 1 || count > max_threads) {
    throw ValueError("SPOOL_NUM_THREADS is {:?}; it must be a whole number in 1 .. {}", text,
                     max_threads);
  }
  return count;
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > max_threads) {
    throw ValueError("set_num_threads: the count is {}; it must be in 1 .. {}", count, max_threads);
  }
  thread_count = count;
  count_was_set = true;
}

void detail::suggest_num_threads(int count) {
  for (const char* name : {"SPOOL_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* setting = std::getenv(name);
    if (setting && *setting != '\0') return;
  }
  if (!count_was_set) thread_count = std::clamp(count, 1, max_threads);
}

int num_threads() {
  if (forked) return 1;
  if (thread_count == 0) thread_count = default_thread_count();
  return thread_count;
}

void parallel_for(int64_t count, int64_t grain, detail::FunctionRef<void(int64_t, int64_t)> body) {
  if (grain < 1) throw ValueError("parallel_for: the grain is {}; it must be at least 1", grain);
  if (count <= 0) return;
  const int64_t chunks = detail::divide_up(count, grain);
  const auto run = [&](int64_t chunk) {
    const int64_t begin = chunk * grain;
    body(begin, begin + std::min(grain, count - begin));
  };
  if (chunks == 1 || num_threads() == 1 || omp_in_parallel() != 0) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) run(chunk);
    return;
  }

  std::mutex mutex;
  std::exception_ptr failure;
  int64_t failed_chunk = chunks;
  // The team keeps one size, because libgomp ends and restarts threads when that changes.
#pragma omp parallel for num_threads(num_threads()) schedule(static)
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    try {
      run(chunk);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (chunk < failed_chunk) {
        failed_chunk = chunk;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace spool
