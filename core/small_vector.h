#pragma once

#include <spool/core/system/memory.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

namespace spool::detail {

/// A vector that holds its first N elements in place, and any more in the pool.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the buffer
  explicit SmallVector(size_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append(values); }
  SmallVector(const SmallVector& other) { copy(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { destroy(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      copy(other);
    }
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      destroy();
      data_ = in_place();
      capacity_ = N;
      take(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) [[unlikely]]
      grow(capacity);
  }

  /// The arguments must not refer into this vector; push_back's may.
  template <class... Args>
  T& emplace_back(Args&&... arguments) {
    reserve(size_ + 1);
    T* element = ::new (static_cast<void*>(end())) T(std::forward<Args>(arguments)...);
    ++size_;
    return *element;
  }

  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() { std::destroy_at(data_ + --size_); }

  void append(const auto& values) {
    reserve(size_ + std::size(values));
    for (const auto& value : values) {
      ::new (static_cast<void*>(end())) T(value);
      ++size_;
    }
  }

  /// Adds so many elements, for the caller to fill.
  T* extend(size_t count)
    requires std::is_trivial_v<T>
  {
    reserve(size_ + count);
    return data_ + std::exchange(size_, size_ + static_cast<uint32_t>(count));
  }

  void insert(size_t index, T value) {
    push_back(std::move(value));
    for (size_t i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
  }

  void erase(size_t index) {
    std::move(begin() + index + 1, end(), begin() + index);
    pop_back();
  }

  void resize(size_t count, const T& value = T()) {
    reserve(count);
    while (size_ > count) pop_back();
    std::uninitialized_fill(end(), data_ + count, value);
    size_ = static_cast<uint32_t>(count);
  }

  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }

  bool operator==(const SmallVector& other) const {
    if (size_ != other.size_) return false;
    for (size_t i = 0; i < size_; ++i) {
      if (!(data_[i] == other.data_[i])) return false;
    }
    return true;
  }

 private:
  static constexpr size_t width =
      sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer

  T* in_place() { return reinterpret_cast<T*>(buffer_); }

  void destroy() {
    std::destroy(begin(), end());
    if (capacity_ > N) [[unlikely]]
      deallocate(static_cast<void*>(data_), capacity_ * width);
  }

  [[gnu::noinline]] void grow(size_t capacity) {
    constexpr size_t most = UINT32_MAX;  // beyond which the pool is asked for more than it has
    capacity = std::max(capacity, std::min(size_t{2} * capacity_, most));
    T* larger = static_cast<T*>(allocate(capacity > most ? SIZE_MAX : capacity * width));
    std::uninitialized_move(begin(), end(), larger);
    destroy();
    data_ = larger;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  // Both fill an empty vector. The whole buffer is copied where that is allowed: a fixed size
  // takes a few instructions, and a variable one a call.
  void copy(const SmallVector& other) {
    if (std::is_trivially_copyable_v<T> && other.size_ <= N) [[likely]] {
      std::memcpy(static_cast<void*>(data_), static_cast<const void*>(other.data_),
                  sizeof(buffer_));
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      copy_long(other);
    } else {
      reserve(other.size_);
      std::uninitialized_copy(other.begin(), other.end(), data_);
    }
    size_ = other.size_;
  }

  [[gnu::noinline]] void copy_long(const SmallVector& other) {
    reserve(other.size_);
    std::copy(other.begin(), other.end(), data_);
  }

  void take(SmallVector& other) {
    if (other.capacity_ > N) {
      data_ = std::exchange(other.data_, other.in_place());
      capacity_ = std::exchange(other.capacity_, N);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(buffer_, static_cast<const void*>(other.data_), sizeof(buffer_));
    } else {
      std::uninitialized_move(other.begin(), other.end(), data_);
      std::destroy(other.begin(), other.end());
    }
    size_ = std::exchange(other.size_, 0);
  }

  T* data_ = in_place();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte buffer_[N * width];
};

}  // namespace spool::detail
