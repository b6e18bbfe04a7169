#include <spool/core/base/error.h>
#include <spool/core/detail/interception.h>
#include <spool/core/parallel.h>
#include <spool/core/system/detail/cores.h>
#include <spool/core/system/detail/process.h>
#include <spool/core/system/detail/thread_pool.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

namespace spool {
namespace {

constinit std::atomic<int> thread_count = 0;  // 0 until it is set or first needed
constinit std::atomic<bool> count_was_set = false;
constinit std::atomic<bool> forked = false;
constinit thread_local int thread_limit = max_threads;
constinit thread_local bool stays_serial = false;  // it is inside a chunk, or its pool is gone

// A child has none of its parent's workers.
[[maybe_unused]] const bool fork_handler = detail::on_fork(nullptr, nullptr, [] { forked = true; });

// Each thread that shares work out has a pool of its own, which ends with it.
struct PoolLease {
  ~PoolLease() {
    stays_serial = true;
    if (!forked) delete pool;
  }

  detail::ThreadPool* pool = new detail::ThreadPool;
};

int checked_thread_count(std::string_view op, int count) {
  if (count >= 1 && count <= max_threads) return count;
  throw ValueError("{}: the count is {}; it must be in 1 .. {}", op, count, max_threads);
}

// The count that the environment asks for, or 0.
int threads_in_environment() {
  if (const char* own = std::getenv("SPOOL_NUM_THREADS"); own && *own != '\0') {
    const std::string_view text = own;
    int count = 0;
    const char* end = std::from_chars(own, own + text.size(), count).ptr;
    if (*end == '\0' && count >= 1 && count <= max_threads) return count;
    throw ValueError("SPOOL_NUM_THREADS is {:?}; it must be a whole number in 1 .. {}", text,
                     max_threads);
  }
  // As in OpenMP, the first of a list counts, and what is no number is passed over.
  const char* shared = std::getenv("OMP_NUM_THREADS");
  return shared
             ? static_cast<int>(std::clamp<long>(std::strtol(shared, nullptr, 10), 0, max_threads))
             : 0;
}

int default_thread_count() {
  const int asked = threads_in_environment();
  return asked != 0 ? asked : std::clamp(detail::usable_cores(), 1, max_threads);
}

}  // namespace

void set_num_threads(int count) {
  thread_count = checked_thread_count("set_num_threads", count);
  count_was_set = true;
}

void detail::suggest_num_threads(int count) {
  if (!count_was_set && threads_in_environment() == 0)
    thread_count = std::clamp(count, 1, max_threads);
}

int num_threads() {
  if (forked) return 1;
  if (thread_count == 0) thread_count = default_thread_count();
  return std::min<int>(thread_count, thread_limit);
}

ThreadLimit::ThreadLimit(int count)
    : previous_(std::exchange(
          thread_limit, std::min(thread_limit, checked_thread_count("ThreadLimit", count)))) {}

ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

void parallel_for(int64_t count, int64_t grain, detail::FunctionRef<void(int64_t, int64_t)> body) {
  if (grain < 1) throw ValueError("parallel_for: the grain is {}; it must be at least 1", grain);
  if (count <= 0) return;
  const int64_t chunks = detail::divide_up(count, grain);
  if (detail::kernels::Interceptor* own = detail::interceptor(); own && chunks > 1) {
    own->reach_all();
    const detail::Interception none(nullptr);
    return parallel_for(count, grain, body);
  }
  const auto run = [&](int64_t chunk) {
    const int64_t begin = chunk * grain;
    body(begin, begin + std::min(grain, count - begin));
  };
  if (chunks == 1 || stays_serial || num_threads() == 1 || detail::inside_openmp_region()) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) run(chunk);
    return;
  }

  std::mutex mutex;
  std::exception_ptr failure;
  int64_t failed_chunk = chunks;
  thread_local const PoolLease lease;
  lease.pool->run(num_threads(), chunks, [&](int64_t chunk) {
    stays_serial = true;
    try {
      run(chunk);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (chunk < failed_chunk) {
        failed_chunk = chunk;
        failure = std::current_exception();
      }
    }
    stays_serial = false;
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace spool
