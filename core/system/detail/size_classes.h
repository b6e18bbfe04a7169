#pragma once

// The pools round a size up to its class: the multiples of 64 up to 512, then eight to each
// doubling.
#include <spool/core/system/memory.h>

#include <bit>

namespace spool::detail {

inline constexpr size_t largest_block = size_t{1} << 60;

constexpr size_t class_of(size_t bytes) {
  if (bytes <= 512) [[likely]]
    return bytes == 0 ? 0 : (bytes - 1) / block_alignment;
  const size_t shift = std::bit_width(bytes - 1) - 4;
  return 8 * (shift - 6) + ((bytes - 1) >> shift);
}

constexpr size_t class_size(size_t size_class) {
  if (size_class < 8) [[likely]]
    return (size_class + 1) * block_alignment;
  return (size_class % 8 + 9) << (size_class / 8 + 5);
}

}  // namespace spool::detail
