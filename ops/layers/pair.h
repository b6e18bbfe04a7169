#pragma once

#include <spool/core/base/formatter.h>

#include <cstdint>
#include <optional>
#include <string>

namespace spool {

/// A number for each axis of an image: `3`, or `{3, 5}`.
struct Pair {
  Pair(int64_t both) : height(both), width(both) {}
  Pair(int64_t down, int64_t across) : height(down), width(across) {}

  bool operator==(const Pair&) const = default;

  int64_t height, width;
};

/// "3" where both are the same, and otherwise "{3, 5}".
std::string to_string(const Pair& pair);

namespace detail {

/// A std::optional that also takes `{3, 5}`.
struct OptionalPair : std::optional<Pair> {
  using std::optional<Pair>::optional;
  OptionalPair(int64_t down, int64_t across) : std::optional<Pair>(Pair(down, across)) {}
};

/// Refuses a setting below `least`, or so large that a product of two could overflow.
void check_setting(std::string_view op, std::string_view name, Pair value, int64_t least);

}  // namespace detail
}  // namespace spool

template <>
struct fmt::formatter<spool::Pair> : spool::detail::Formatter<spool::Pair> {};
