#pragma once

#include <spool/ops/broadcast_operator.h>

namespace spool::detail {

/// The base of an elementwise product.
class ProductRule : public BroadcastOperator {
 protected:
  /// {unbroadcast(0, grad, b), unbroadcast(1, grad, a)}, in as little new memory as may be. It
  /// must be all that is left of the backward.
  Gradients product_rule(const Tensor& grad, Tensor a, Tensor b) const;
};

}  // namespace spool::detail
