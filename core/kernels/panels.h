#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// The right side of many small products, such as a recurrence's weight. BLAS would pack it anew
/// for each of them. This packs it once, into panels that are as wide as a register tile.
class Panels {
 public:
  /// `matrix` is [k, n], float32 or float64. For few `uses` it is left to BLAS.
  Panels(const Array& matrix, int64_t uses);

  bool packed() const { return values_.rank() == 3; }

  /// out = start + a times the matrix. All three have dense rows. `start` has out's shape, and is
  /// either `out` itself or apart from it.
  void multiply(const Array& out, const Array& start, const Array& a) const;

 private:
  Array values_;  ///< [panels, k, width], or the matrix as it came
};

}  // namespace spool::detail::kernels
