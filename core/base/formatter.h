#pragma once

#include <fmt/core.h>

#include <string_view>

namespace spool::detail {

/// Prints a type with fmt as its to_string() does. It takes no format specification.
template <class T>
struct Formatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }

  auto format(const T& value, fmt::format_context& context) const {
    auto out = context.out();
    for (const char letter : to_string(value)) *out++ = letter;
    return out;
  }
};

}  // namespace spool::detail
