#pragma once

#include <spool/core/base/error.h>
#include <spool/core/device.h>
#include <spool/core/dtype.h>
#include <spool/core/ref.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace spool::detail {

struct Journal;

/// The memory behind one or more Arrays, with a count of the writes to it.
class Storage : public Counted {
 public:
  /// Uninitialized memory, which follows this header in one pooled block.
  static Ref<Storage> make(size_t bytes) {
    auto* block = static_cast<std::byte*>(allocate(block_alignment + bytes));
    return Ref(::new (block) Storage(block + block_alignment, bytes, false, false));
  }

  /// Uninitialized memory for elements of `dtype`, on any device.
  static Ref<Storage> make_on(Device device, size_t bytes, DType dtype);
  /// The same, but without memory until it adopts some: the result of work that has been put off.
  static Ref<Storage> make_late(Device device, size_t bytes, DType dtype);

  /// A late one on the CPU that has its memory ahead of its values, for a small result.
  static Ref<Storage> make_ahead(size_t bytes) {
    Ref<Storage> storage = make(bytes);
    storage->late_ = true;
    return storage;
  }
  static constexpr size_t most_bytes_ahead = 4096;

  /// Stands for memory that belongs to the caller, who may change it unseen.
  static Ref<Storage> make_borrowed(std::byte* data, bool read_only) {
    return Ref(::new (allocate(block_alignment)) Storage(data, 0, true, read_only));
  }

  /// For memory on the CPU alone.
  std::byte* data() const { return data_; }
  /// The memory for a user's own code, which for a device's is a mirror of it on the CPU.
  virtual std::byte* expose(bool /*for_writing*/) { return data_; }

  /// What the host has done with its elements.
  enum Touch : uint8_t { filled = 1, reads = 2, writes = 4 };
  void note(Touch touch) { touches_.fetch_or(touch, std::memory_order_relaxed); }
  bool was_filled() const { return touches_.load(std::memory_order_relaxed) == filled; }
  /// Whether the program has their address, and may read them at any time.
  bool is_exposed() const { return borrowed_ || touches_.load(std::memory_order_relaxed) > filled; }
  /// Whether they may even change while its version does not.
  bool may_change_unseen() const {
    return borrowed_ || touches_.load(std::memory_order_relaxed) >= writes;
  }

  /// For a late one: takes the memory of a block of the same size and device, unless it has some.
  virtual void adopt(Storage& /*block*/) { late_ = false; }
  bool is_late() const { return late_; }
  void require_memory() const {
    if (late_) refuse_as_late();
  }

  /// A number that tells it from other storages, even from one that had its address.
  uint32_t mark();
  size_t bytes() const { return bytes_; }
  bool borrowed() const { return borrowed_; }
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  /// For going over the same writes once more.
  void set_version(uint64_t other) {
    if (other != version()) version_.store(other, std::memory_order_relaxed);
  }

  /// Comes before every write in place: it raises the version, and refuses read-only memory.
  void begin_write() {
    if (read_only_) throw ValueError("cannot write to a tensor that borrows const memory");
    version_.fetch_add(1, std::memory_order_relaxed);
  }

  /// Its number among those that a compiled call has made, while that runs.
  uint32_t traced_as = 0;
  /// For the layer above: what writes have overwritten while saved values lay here, mostly null;
  /// and the count of the values that were saved before there was any such thing.
  std::atomic<Journal*> journal = nullptr;
  std::atomic<uint32_t> early_savers = 0;
  /// The `storage_era` of the thread that made it.
  uint32_t era = 0;

 protected:
  Storage(std::byte* data, size_t bytes, bool borrowed, bool read_only, bool late = false)
      : borrowed_(borrowed), read_only_(read_only), late_(late), data_(data), bytes_(bytes) {}

  void point_at(std::byte* data) {
    data_ = data;
    late_ = false;
  }

 private:
  /// The back ends define this.
  static Ref<Storage> make_on_device(Device device, size_t bytes, DType dtype, bool late);
  [[noreturn]] static void refuse_as_late();
  void dispose() override {
    const size_t size = block_alignment + bytes_;
    this->Storage::~Storage();
    deallocate(this, size);
  }

  bool borrowed_;
  bool read_only_;
  bool late_;
  std::atomic<uint8_t> touches_ = 0;
  std::atomic<uint32_t> mark_ = 0;
  std::byte* data_;
  size_t bytes_;
  std::atomic<uint64_t> version_ = 0;
};

/// Lets a thread tell the storages that it makes from now on from those that were there.
extern constinit thread_local uint32_t storage_era;
/// Later than all so far.
uint32_t new_storage_era();

static_assert(sizeof(Storage) <= block_alignment);

}  // namespace spool::detail
