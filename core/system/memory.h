#pragma once

#include <cstddef>
#include <cstdint>

namespace spool {

/// What spool holds for tensors and tapes, in bytes.
struct MemoryUse {
  int64_t in_use = 0;  ///< includes the small freed blocks that threads keep for their next op
  int64_t cached = 0;  ///< large freed buffers, kept for reuse
  int64_t peak = 0;    ///< the highest `in_use` since the last reset_peak_memory()
};

MemoryUse memory_use();
void reset_peak_memory();

/// Gives the cached buffers, and the calling thread's small blocks, back to the system.
void release_cached_memory();

/// Caps the cache of large buffers. The default is 512 MiB.
void set_memory_cache_limit(int64_t bytes);

namespace detail {

inline constexpr size_t block_alignment = 64;

/// A pooled block. Throws MemoryError. Blocks of up to 256 KiB mostly take no lock.
void* allocate(size_t bytes);
void deallocate(void* block, size_t bytes) noexcept;

}  // namespace detail
}  // namespace spool
