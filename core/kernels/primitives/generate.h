#pragma once

#include <spool/core/kernels/operands.h>
#include <spool/core/random.h>
#include <spool/core/scalar.h>

namespace spool::detail::kernels {

// These instructions have no input, and one row-major output.

/// start, start + step, ... in integer arithmetic where both are integers.
struct Ramp {
  Scalar start, step;

  bool is_whole() const { return !is_floating(start.dtype()) && !is_floating(step.dtype()); }
};

/// `uniform` is in [0, 1), and `integers` are int64 from `low` up to `high`.
enum class Distribution : uint8_t { uniform, normal, integers };

/// Elements 2i and 2i + 1 each take 64 bits of the random block i after `start`, whatever the dtype
/// and the device. So all draw the same numbers, up to rounding.
struct Random {
  Distribution distribution;
  RandomState start;
  int64_t low = 0, high = 0;
  /// The block at `start` only seeds a new stream, for more numbers than were taken blocks for.
  bool forks = false;

  RandomState stream() const { return forks ? RandomState{seed_at(start)} : start; }
};

/// An endless run of factors that are 0 with probability p, and else 1 / (1 - p), from number
/// `first` on. Each is a function of the seed and its own number, so any stretch can be worked out
/// again.
struct DropoutFactors {
  uint64_t seed;
  double p;
  int64_t first = 0;
  RandomState origin = {};  ///< the block that gave the seed

  static DropoutFactors at(RandomState origin, double p) { return {seed_at(origin), p, 0, origin}; }
  DropoutFactors from(int64_t number) const { return {seed, p, first + number, origin}; }
  /// An element is kept if 63 random bits are at least this.
  uint64_t threshold() const { return static_cast<uint64_t>(p * 0x1p63); }
  double kept() const { return p < 1 ? 1 / (1 - p) : 0; }
};

Array ramp(int64_t count, Scalar start, Scalar step, DType dtype, Device device);
Array draw(Generator& generator, Distribution distribution, const Shape& shape, DType dtype,
           Device device, int64_t low = 0, int64_t high = 0);
Array dropout_factors(const DropoutFactors& factors, const Shape& shape, DType dtype,
                      Device device);

}  // namespace spool::detail::kernels
