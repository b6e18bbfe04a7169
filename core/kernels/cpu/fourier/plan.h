#pragma once

#include <spool/core/kernels/fast_paths/fourier.h>

#include <tuple>
#include <vector>

namespace spool::detail::kernels::cpu {

inline constexpr int largest_radix = longest_plain_fourier;

/// How a transform of one length goes, in place and by decimation in frequency.
struct FourierPlan {
  int64_t length;
  /// The complex numbers that it works on. A real signal of even length is taken in pairs.
  int64_t points;
  std::vector<int> radices;     ///< their product is `points`
  std::vector<int32_t> places;  ///< where each bin ends up, and then bin 0 again
  /// e^(-2 pi i k / length) for each k, with the two parts side by side.
  std::tuple<std::vector<float>, std::vector<double>> roots;
};

/// Some of an instruction's signals.
struct FourierWork {
  const FourierPlan& plan;
  Fourier instruction;
  Operands inputs, outputs;
  int64_t begin, end;
};

}  // namespace spool::detail::kernels::cpu
