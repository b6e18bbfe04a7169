#pragma once

#include <cstdint>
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

}  // namespace spool::detail
