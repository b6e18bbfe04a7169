#include <spool/core/base/error.h>
#include <spool/core/system/detail/process.h>
#include <spool/core/system/detail/size_classes.h>
#include <spool/core/system/memory.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <utility>

namespace spool {
namespace {

using detail::block_alignment;
using detail::class_of;
using detail::class_size;
using detail::largest_block;

// Reuse would hide a use after free from the sanitizers.
constexpr bool reuse_blocks = !SPOOL_SANITIZED;

constexpr size_t largest_small = size_t{16} << 10;
// A thread keeps these too, so that a small call takes no lock. But they do not count as in use.
constexpr size_t largest_middle = size_t{288} << 10;
constexpr int64_t thread_cache_limit = int64_t{4} << 20;

// Free blocks, linked through their own first bytes.
class FreeList {
 public:
  void push(void* block) { *static_cast<void**>(block) = std::exchange(head_, block); }
  void* pop() { return head_ ? std::exchange(head_, *static_cast<void**>(head_)) : nullptr; }

 private:
  void* head_ = nullptr;
};

// Blocks by class, up to a limit in bytes.
template <size_t Largest>
struct Cache {
  std::array<FreeList, class_of(Largest) + 1> lists{};
  int64_t bytes = 0;
  int64_t limit = 0;

  void* take(size_t size_class) {
    void* block = lists[size_class].pop();
    if (block) bytes -= static_cast<int64_t>(class_size(size_class));
    return block;
  }

  bool keep(void* block, size_t size_class) {
    const auto size = static_cast<int64_t>(class_size(size_class));
    if (!reuse_blocks || bytes + size > limit) return false;
    lists[size_class].push(block);
    bytes += size;
    return true;
  }

  /// Returns the bytes freed.
  int64_t clear() {
    for (FreeList& list : lists) {
      while (void* block = list.pop()) std::free(block);
    }
    return std::exchange(bytes, 0);
  }
};

// None of these has a destructor, so tensors of static duration can be freed at any time.
constinit thread_local Cache<largest_small> small_blocks;
constinit thread_local Cache<largest_middle> middle_blocks;
constinit Cache<largest_block> large_blocks{.limit = int64_t{512} << 20};
constinit std::atomic<int64_t> middle_limit = 2 * thread_cache_limit;
constinit std::mutex large_mutex;
constinit std::atomic<int64_t> in_use = 0;
constinit std::atomic<int64_t> peak_in_use = 0;

// A child must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const bool fork_handlers = detail::on_fork(
    [] { large_mutex.lock(); }, [] { large_mutex.unlock(); }, [] { large_mutex.unlock(); });

// A plug-in that is unloaded leaves nothing behind. Blocks that are freed later go straight back.
const struct CacheLease {
  ~CacheLease() {
    const std::scoped_lock lock(large_mutex);
    large_blocks.limit = 0;
    large_blocks.clear();
  }
} cache_lease;

// Opens a thread's cache on its first allocation, and closes it when the thread ends. The last one
// leaves nothing behind, also in a plug-in that the system will not unload.
struct ThreadCacheLease {
  ThreadCacheLease() {
    small_blocks.limit = thread_cache_limit;
    ++count;
  }
  ~ThreadCacheLease() {
    small_blocks.limit = 0;
    in_use -= small_blocks.clear();
    middle_blocks.clear();
    if (--count == 0) release_cached_memory();
  }

  static inline std::atomic<int> count = 0;
};

[[noreturn]] void refuse(size_t bytes) {
  throw MemoryError("cannot allocate {} bytes ({:.1f} GiB); {:.1f} MiB are in use", bytes,
                    static_cast<double>(bytes) / (1 << 30),
                    static_cast<double>(in_use) / (1 << 20));
}

void* allocate_fresh(size_t size) {
  void* block = std::aligned_alloc(block_alignment, size);
  if (block) detail::ask_for_huge_pages(block, size);
  return block;
}

[[gnu::noinline]] void* allocate_shared(size_t bytes) {
  if (bytes > largest_block) refuse(bytes);
  thread_local const ThreadCacheLease lease;
  const size_t size_class = class_of(bytes);
  const size_t size = class_size(size_class);

  void* block = bytes <= largest_middle ? middle_blocks.take(size_class) : nullptr;
  if (!block && bytes > largest_small) {
    const std::scoped_lock lock(large_mutex);
    block = large_blocks.take(size_class);
  }
  if (!block) block = allocate_fresh(size);
  if (!block) {
    release_cached_memory();
    block = allocate_fresh(size);
  }
  if (!block) refuse(bytes);

  const int64_t now = in_use += static_cast<int64_t>(size);
  int64_t highest = peak_in_use;
  while (now > highest && !peak_in_use.compare_exchange_weak(highest, now)) {
  }
  return block;
}

[[gnu::noinline]] void deallocate_shared(void* block, size_t bytes) {
  const size_t size_class = class_of(bytes);
  in_use -= static_cast<int64_t>(class_size(size_class));
  if (bytes > largest_small) {
    middle_blocks.limit = small_blocks.limit > 0 ? middle_limit.load(std::memory_order_relaxed) : 0;
    if (bytes <= largest_middle && middle_blocks.keep(block, size_class)) return;
    const std::scoped_lock lock(large_mutex);
    if (large_blocks.keep(block, size_class)) return;
    // A full cache holds sizes from an earlier phase of the program: start afresh.
    if (std::cmp_less_equal(bytes, large_blocks.limit)) large_blocks.clear();
  }
  std::free(block);
}

// In code that a plug-in may hold, finding a thread's variable counts as a call. The empty assembly
// has the compiler do that once and first, while there are few registers to save.
Cache<largest_small>& own_small_blocks() {
  Cache<largest_small>* cache = &small_blocks;
  asm volatile("" : "+r"(cache));
  return *cache;
}

}  // namespace

void* detail::allocate(size_t bytes) {
  Cache<largest_small>& cache = own_small_blocks();
  void* block = bytes <= largest_small ? cache.take(class_of(bytes)) : nullptr;
  return block ? block : allocate_shared(bytes);
}

void detail::deallocate(void* block, size_t bytes) noexcept {
  Cache<largest_small>& cache = own_small_blocks();
  if (bytes <= largest_small && cache.keep(block, class_of(bytes))) return;
  deallocate_shared(block, bytes);
}

MemoryUse memory_use() {
  const std::scoped_lock lock(large_mutex);
  return {
      .in_use = in_use, .cached = large_blocks.bytes + middle_blocks.bytes, .peak = peak_in_use};
}

void reset_peak_memory() { peak_in_use = in_use.load(); }

void release_cached_memory() {
  in_use -= small_blocks.clear();
  middle_blocks.clear();
  const std::scoped_lock lock(large_mutex);
  large_blocks.clear();
}

void set_memory_cache_limit(int64_t bytes) {
  if (bytes < 0) throw ValueError("set_memory_cache_limit: {} bytes is negative", bytes);
  const std::scoped_lock lock(large_mutex);
  middle_limit = std::min(bytes / 64, 2 * thread_cache_limit);
  middle_blocks.clear();
  large_blocks.limit = bytes;
  if (large_blocks.bytes > bytes) large_blocks.clear();
}

}  // namespace spool
