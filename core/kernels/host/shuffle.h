#pragma once

#include <spool/core/kernels/operands.h>
#include <spool/core/random.h>

namespace spool::detail::kernels {

/// nothing -> the int64 numbers from 0 up to the output's size, shuffled by the bits that Random
/// would draw from `start`.
struct Shuffle {
  static constexpr bool on_host = true;
  RandomState start;
};

Array permutation(Generator& generator, int64_t count, Device device);

}  // namespace spool::detail::kernels
