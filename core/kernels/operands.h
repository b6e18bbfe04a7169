#pragma once

#include <spool/core/array.h>

#include <initializer_list>
#include <span>

namespace spool::detail::kernels {

/// The arrays that an instruction reads, or those that it writes. Like a span, it owns nothing.
struct Operands : std::span<const Array* const> {
  using span::span;
  Operands(span arrays) : span(arrays) {}
  Operands(std::initializer_list<const Array*> arrays) : span(arrays.begin(), arrays.size()) {}

  /// An operand that may be left out, at the end.
  const Array* optional(size_t index) const { return index < size() ? (*this)[index] : nullptr; }
  /// Without the null entries at its end.
  Operands present() const {
    size_t count = size();
    while (count > 0 && !(*this)[count - 1]) --count;
    return first(count);
  }
};

/// Arrays that stand in for some operands.
class StandIns {
 public:
  StandIns(Operands operands, const auto& replace) {
    arrays_.reserve(operands.size());
    for (const Array* operand : operands)
      pointers_.push_back(&arrays_.emplace_back(replace(*operand)));
  }
  operator Operands() const { return {pointers_.data(), pointers_.size()}; }

 private:
  SmallVector<Array, 5> arrays_;
  SmallVector<const Array*, 5> pointers_;
};

/// Whether it lies on the CPU and shows a single number, so that it goes with any device.
inline bool is_host_number(const Array& array) {
  if (!array.device().is_cpu() || array.numel() == 0) return false;
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (array.size(axis) != 1 && array.stride(axis) != 0) return false;
  }
  return true;
}

/// The first device among the arrays' that is not the CPU, or else the CPU.
inline Device device_of(Operands arrays) {
  for (const Array* array : arrays) {
    if (!array->device().is_cpu()) [[unlikely]]
      return array->device();
  }
  return {};
}

}  // namespace spool::detail::kernels
