#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

namespace spool::detail {

[[noreturn]] void refuse_moved(std::string_view what);

/// A member that tells whether its owner has lost its contents to a move. One that had none works
/// as before.
class MoveMark {
 public:
  MoveMark() = default;
  MoveMark(MoveMark&& other) noexcept { *this = std::move(other); }
  MoveMark& operator=(MoveMark&& other) noexcept {
    state_ = other.state_;
    if (other.state_ == State::filled) other.state_ = State::moved;
    return *this;
  }
  ~MoveMark() = default;

  void fill() { state_ = State::filled; }
  bool was_moved() const { return state_ == State::moved; }

 private:
  enum class State : uint8_t { empty, filled, moved };

  State state_ = State::empty;
};

/// A member that lets others point at its owner, until that is moved or destroyed, or calls end().
class Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept { other.end(); }
  Lease& operator=(Lease&& other) noexcept {
    end();
    other.end();
    return *this;
  }
  ~Lease() = default;

  /// It expires when the lease ends.
  std::weak_ptr<const void> token();
  void end() { token_.reset(); }

 private:
  std::shared_ptr<const void> token_;
};

}  // namespace spool::detail
