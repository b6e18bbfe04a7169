#pragma once

#include <spool/core/formatter.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace spool {

enum class DType : uint8_t { f32, f64, i32, i64, u8, boolean };

/// "float32", "int64", "bool" and so on.
std::string_view to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// The C++ types that a tensor's elements can have.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, int32_t> ||
                  std::same_as<T, int64_t> || std::same_as<T, uint8_t> || std::same_as<T, bool>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>     ? DType::f32
                                  : std::same_as<T, double>  ? DType::f64
                                  : std::same_as<T, int32_t> ? DType::i32
                                  : std::same_as<T, int64_t> ? DType::i64
                                  : std::same_as<T, uint8_t> ? DType::u8
                                                             : DType::boolean;

constexpr bool is_floating(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }
constexpr bool is_integer(DType dtype) { return !is_floating(dtype) && dtype != DType::boolean; }

/// The later of the two in: bool, uint8, int32, int64, float32, float64.
DType promote(DType a, DType b);

namespace detail {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// The Element that holds any arithmetic T.
template <class T>
using ElementFor =
    std::conditional_t<Element<T>, T, std::conditional_t<std::integral<T>, int64_t, double>>;

/// Calls `function.operator()<T>()` with the element type of `dtype`.
template <class Function>
constexpr decltype(auto) dispatch(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::f32: return function.template operator()<float>();
    case DType::f64: return function.template operator()<double>();
    case DType::i32: return function.template operator()<int32_t>();
    case DType::i64: return function.template operator()<int64_t>();
    case DType::u8: return function.template operator()<uint8_t>();
    case DType::boolean: break;
  }
  return function.template operator()<bool>();
}

[[noreturn]] void refuse_as_not_floating(DType dtype);

/// The same for code that takes float32 and float64 alone. Any other dtype is refused.
template <class Function>
constexpr decltype(auto) dispatch_floating(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::f32: return function.template operator()<float>();
    case DType::f64: return function.template operator()<double>();
    case DType::i32:
    case DType::i64:
    case DType::u8:
    case DType::boolean: break;
  }
  refuse_as_not_floating(dtype);
}

}  // namespace detail

/// The bytes in one element.
constexpr int64_t size_of(DType dtype) {
  return detail::dispatch(dtype, []<class T>() -> int64_t { return sizeof(T); });
}

}  // namespace spool

template <>
struct fmt::formatter<spool::DType> : spool::detail::Formatter<spool::DType> {};
