#pragma once

// The elements of float16 and bfloat16 tensors. They convert, and do no arithmetic.

#include <spool/core/scalar.h>

#include <bit>

namespace spool::detail {

// Each rounds to the nearest, and in a tie to the even one. gpu/text/float16.cl does the same.

struct Float16 {
  static Float16 of(float value) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
    uint32_t rest = (magnitude - ((127U - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    // Adding a half leaves the subnormal's bits at the end of the sum.
    if (magnitude < 0x38800000)
      rest = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
    if (magnitude >= 0x47800000) rest = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
    return {static_cast<uint16_t>(rest | (std::bit_cast<uint32_t>(value) >> 16 & 0x8000))};
  }

  float widened() const {
    const uint32_t magnitude = bits & 0x7FFFU;
    // The exponent's bias grows from 15 to 127, and that of an infinity or a NaN stays all ones.
    const uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
    const uint32_t wide = magnitude < 0x400  // subnormal
                              ? std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
                              : (magnitude << 13) + (rebias << 23);
    return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
  }

  uint16_t bits;
};

struct BFloat16 {
  static BFloat16 of(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const bool is_nan = (all & 0x7FFFFFFFU) > 0x7F800000;
    return {
        static_cast<uint16_t>((is_nan ? all | 0x400000 : all + 0x7FFF + (all >> 16 & 1)) >> 16)};
  }

  float widened() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

template <class T>
concept SixteenBit = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

/// dispatch(), for code that takes these two as well.
template <class Function>
decltype(auto) dispatch_stored(DType dtype, const Function& function) {
  if (dtype == DType::f16) return function.template operator()<Float16>();
  if (dtype == DType::bf16) return function.template operator()<BFloat16>();
  return dispatch(dtype, function);
}

/// An element as a type with arithmetic.
template <class T>
auto as_number(T element) {
  if constexpr (SixteenBit<T>) {
    return element.widened();
  } else {
    return element;
  }
}

template <class T>
T as_element(Scalar number) {
  if constexpr (SixteenBit<T>) {
    return T::of(number.to<float>());
  } else {
    return number.to<T>();
  }
}

}  // namespace spool::detail
