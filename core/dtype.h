#pragma once

#include <spool/core/base/formatter.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace spool {

/// f16 and bf16 are for storage: ops compute on them in float32, and round their results.
enum class DType : uint8_t { f32, f64, i32, i64, u8, boolean, f16, bf16 };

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

constexpr bool is_floating(DType dtype) { return dtype <= DType::f64 || dtype >= DType::f16; }
constexpr bool is_integer(DType dtype) { return !is_floating(dtype) && dtype != DType::boolean; }

/// The later of the two in: bool, uint8, int32, int64, the 16-bit floats, float32, float64. float16
/// with bfloat16 is float32.
DType promote(DType a, DType b);

namespace detail {

constexpr bool is_16_bit(DType dtype) { return dtype >= DType::f16; }
/// That in which ops compute on it.
constexpr DType arithmetic_dtype(DType dtype) { return is_16_bit(dtype) ? DType::f32 : dtype; }

[[noreturn]] void refuse_as_not_floating(DType dtype);

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// The Element that holds any arithmetic T.
template <class T>
using ElementFor =
    std::conditional_t<Element<T>, T, std::conditional_t<std::integral<T>, int64_t, double>>;

/// Calls `function.operator()<T>()` with the element type of `dtype`. The 16-bit ones have none.
template <class Function>
constexpr decltype(auto) dispatch(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::f32: return function.template operator()<float>();
    case DType::f64: return function.template operator()<double>();
    case DType::i32: return function.template operator()<int32_t>();
    case DType::i64: return function.template operator()<int64_t>();
    case DType::u8: return function.template operator()<uint8_t>();
    case DType::f16:
    case DType::bf16: refuse_as_not_floating(dtype);
    case DType::boolean: break;
  }
  return function.template operator()<bool>();
}

/// The same for code that takes float32 and float64 alone. Any other dtype is refused.
template <class Function>
constexpr decltype(auto) dispatch_floating(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::f32: return function.template operator()<float>();
    case DType::f64: return function.template operator()<double>();
    case DType::i32:
    case DType::i64:
    case DType::u8:
    case DType::f16:
    case DType::bf16:
    case DType::boolean: break;
  }
  refuse_as_not_floating(dtype);
}

}  // namespace detail

namespace detail {
inline constexpr int8_t element_sizes[] = {4, 8, 4, 8, 1, 1, 2, 2};
}

/// The bytes in one element.
constexpr int64_t size_of(DType dtype) { return detail::element_sizes[static_cast<int>(dtype)]; }

}  // namespace spool

template <>
struct fmt::formatter<spool::DType> : spool::detail::Formatter<spool::DType> {};
