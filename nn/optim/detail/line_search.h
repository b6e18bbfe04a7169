#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/base/function_ref.h>

namespace spool::detail {

/// The loss at some distance along a line.
struct LinePoint {
  double distance;
  double loss;
  double slope;  ///< along the line
  Tensor grad;
};

/// Looks for a point where the loss has fallen enough and the slope has flattened. It probes at
/// `distance`, then at most `budget` more times, and gives up with its best point once the
/// candidates lie within `resolution`. `start` is at distance 0, and slopes down.
LinePoint strong_wolfe_search(FunctionRef<LinePoint(double distance)> probe, const LinePoint& start,
                              double distance, int64_t budget, double resolution);

}  // namespace spool::detail
