#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/targets.h>

namespace spool::detail::kernels {

WeighedTargets weigh_targets(const Array& targets, const Array& weights, int64_t ignored,
                             bool average) {
  WeighedTargets result{pack(targets), Array(targets.shape(), weights.dtype()), 1};
  dispatch_floating(weights.dtype(), [&]<class T>() {
    T* factor = result.factors.data<T>();
    double total = 0;
    for (int64_t& target : result.classes.elements<int64_t>()) {
      if (target == ignored) {
        target = 0;
        *factor++ = 0;
      } else if (target >= 0 && target < weights.numel()) {
        total += * factor++ = weights.data<T>()[target * weights.stride(0)];
      } else {
        result.stray = target;
        return;
      }
    }
    if (average && total != 0) result.divisor = total;
    const double scale = -1 / result.divisor;
    for (T& each : result.factors.elements<T>()) each = static_cast<T>(each * scale);
  });
  return result;
}

Array scale_or_drop(const Array& values, const Array& factors) {
  Array result = pack(values);
  const Array dense = contiguous(factors);
  dispatch_floating(values.dtype(), [&]<class T>() {
    const T* factor = dense.data<T>();
    for (T& value : result.elements<T>()) {
      value = *factor == 0 ? 0 : value * *factor;
      ++factor;
    }
  });
  return result;
}

}  // namespace spool::detail::kernels
