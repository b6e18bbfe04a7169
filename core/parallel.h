#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/base/pinned.h>

#include <cstdint>

namespace spool {

inline constexpr int max_threads = 1024;

/// The default is SPOOL_NUM_THREADS, else OMP_NUM_THREADS, else the count of usable cores, within a
/// container's CPU quota. Results have the same bits for every count.
void set_num_threads(int count);
/// The count that the calling thread's ops use. A forked child always has one.
int num_threads();

/// While this lives, the calling thread's ops use at most `count` threads. Other threads' do not
/// change. With 1, they all run on the calling thread.
class ThreadLimit : detail::Pinned {
 public:
  [[nodiscard]] explicit ThreadLimit(int count);
  ~ThreadLimit();

 private:
  int previous_;
};

/// Calls `body(begin, end)` for each chunk of `grain` indices from 0 up to `count`.
///
/// The chunks depend on `count` and `grain` alone, and may run at once. A single chunk, or a call
/// from inside another or from a parallel region of OpenMP's, stays on the calling thread. If
/// chunks throw, the earliest one's exception reaches the caller.
void parallel_for(int64_t count, int64_t grain, detail::FunctionRef<void(int64_t, int64_t)> body);

namespace detail {

/// Sets the count of threads, unless set_num_threads or the environment has chosen one.
void suggest_num_threads(int count);

/// About the least count of elements whose simple arithmetic repays waking a thread.
inline constexpr int64_t chunk_elements = int64_t{1} << 15;

/// The grain for items that each cost about `elements` elements of work.
constexpr int64_t grain_for(int64_t elements) {
  return elements >= chunk_elements ? 1 : chunk_elements / (elements > 0 ? elements : 1);
}

/// parallel_for on items that each cost about `elements` elements of work. Up to three chunks'
/// worth stays in one piece: moving that data to another core would cost what the second thread
/// gains.
inline void share_out(int64_t count, int64_t elements, FunctionRef<void(int64_t, int64_t)> body) {
  constexpr int64_t most = 3 * chunk_elements;
  if (count <= 0) return;
  const bool is_small =
      count <= most && elements <= most ? count * elements <= most : elements <= 0;
  is_small ? body(0, count) : parallel_for(count, grain_for(elements), body);
}

constexpr int64_t divide_up(int64_t count, int64_t size) {
  if (count > 0 && count <= size) return 1;  // a division would show in a small op's time
  return count / size + (count % size != 0 ? 1 : 0);
}

}  // namespace detail
}  // namespace spool
