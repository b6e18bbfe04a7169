#pragma once

#include <spool/core/system/memory.h>

#include <atomic>
#include <cstdint>
#include <utility>

namespace spool::detail {

/// A base for objects that live in the pool and carry their own reference count.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  static void* operator new(size_t bytes) { return allocate(bytes); }
  static void operator delete(void* block, size_t bytes) { deallocate(block, bytes); }

  uint32_t owners() const { return count_.load(std::memory_order_acquire); }
  bool has_one_owner() const { return owners() == 1; }
  void retain() { count_.fetch_add(1, std::memory_order_relaxed); }

  /// retain(), by the only owner, whose handle no other thread can reach.
  void retain_alone() { count_.store(2, std::memory_order_relaxed); }

  void release() {
    // A sole owner has nobody to race with, and skips the costly atomic write.
    if (has_one_owner() || count_.fetch_sub(1, std::memory_order_acq_rel) == 1) dispose();
  }

 private:
  virtual void dispose() { delete this; }

  std::atomic<uint32_t> count_ = 1;
};

/// A shared pointer to a Counted. T may be incomplete wherever it is not dereferenced.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* adopted) : object_(adopted) {}
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  /// One more owner of an object that has some.
  static Ref share(T& object) {
    object.retain();
    return Ref(&object);
  }

  /// Forgets the object without giving up its share.
  void abandon() { object_ = nullptr; }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;

 private:
  Counted* object_ = nullptr;
};

}  // namespace spool::detail
