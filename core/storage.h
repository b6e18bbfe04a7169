#pragma once

#include <spool/core/error.h>
#include <spool/core/ref.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace spool::detail {

/// The memory behind one or more Arrays, with a count of the writes to it.
class Storage final : public Counted {
 public:
  /// Uninitialized memory, which follows this header in one pooled block.
  static Ref<Storage> make(size_t bytes) {
    return Ref(::new (allocate(block_alignment + bytes)) Storage(bytes, false, false));
  }

  /// Stands for memory that belongs to the caller, who may change it unseen.
  static Ref<Storage> make_borrowed(bool read_only) {
    return Ref(::new (allocate(block_alignment)) Storage(0, true, read_only));
  }

  std::byte* data() { return reinterpret_cast<std::byte*>(this) + block_alignment; }
  size_t bytes() const { return bytes_; }
  bool borrowed() const { return borrowed_; }

  uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  /// Comes before every write in place: it raises the version, and refuses read-only memory.
  void begin_write() {
    if (read_only_) throw ValueError("cannot write to a tensor that borrows const memory");
    version_.fetch_add(1, std::memory_order_relaxed);
  }

 private:
  Storage(size_t bytes, bool borrowed, bool read_only)
      : bytes_(bytes), borrowed_(borrowed), read_only_(read_only) {}

  void dispose() override {
    const size_t size = block_alignment + bytes_;
    this->~Storage();
    deallocate(this, size);
  }

  size_t bytes_;
  std::atomic<uint64_t> version_ = 0;
  bool borrowed_;
  bool read_only_;
};

static_assert(sizeof(Storage) <= block_alignment);

}  // namespace spool::detail
