#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace spool::detail {

/// Owns what open() returned, which is -1 where it failed. Its calls fail with -1 too, and
/// system_cause() then says why.
class Descriptor {
 public:
  enum class Kind : uint8_t { unknown, regular, directory, other };

  explicit Descriptor(int number = -1) : number_(number) {}
  /// It does not wait for a pipe's writer.
  static Descriptor for_reading(const std::string& path);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  /// Another number for the same open file, which the caller owns.
  int duplicate() const;

  /// With the size in bytes. The kind is unknown after a failure.
  std::pair<Kind, int64_t> status() const;
  /// These return the count of bytes that they have read, which may be fewer than there is room
  /// for.
  int64_t read(std::span<std::byte> bytes) const;
  int64_t read_at(int64_t offset, std::span<std::byte> bytes) const;
  int64_t skip(int64_t bytes) const;

 private:
  int number_;
};

/// Makes a system call again for as long as a signal interrupts it.
auto uninterrupted(const auto& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// Why the last system call failed.
std::string system_cause();

}  // namespace spool::detail
