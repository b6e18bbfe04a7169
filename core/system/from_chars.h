#pragma once

#include <charconv>
#include <concepts>

namespace spool::detail {

/// std::from_chars, which libc++ has for floating numbers only from its version 20.
template <class Number>
std::from_chars_result from_chars(const char* first, const char* last, Number& value) {
  return std::from_chars(first, last, value);
}

#ifndef __cpp_lib_to_chars
std::from_chars_result from_chars(const char* first, const char* last, double& value);

template <std::floating_point Number>
std::from_chars_result from_chars(const char* first, const char* last, Number& value) {
  double wide = value;
  const std::from_chars_result result = from_chars(first, last, wide);
  value = static_cast<Number>(wide);
  return result;
}
#endif

}  // namespace spool::detail
