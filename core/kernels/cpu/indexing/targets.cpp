#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels::cpu {

void run(const WeighTargets& instruction, Operands inputs, Operands outputs) {
  const Array& weights = *inputs[1];
  dispatch_floating(weights.dtype(), [&]<class T>() {
    const std::span<const int64_t> targets = inputs[0]->elements<const int64_t>();
    const std::span<int64_t> classes = outputs[0]->elements<int64_t>();
    const std::span<T> factors = outputs[1]->elements<T>();
    const T* weight = weights.data<T>();
    const int64_t stride = weights.stride(0);
    const int64_t count = weights.numel();
    double total = 0;
    for (size_t i = 0; i < targets.size(); ++i) {
      const int64_t target = targets[i];
      const bool counts = target != instruction.ignored && target >= 0 && target < count;
      classes[i] = counts ? target : 0;
      total += factors[i] = counts ? weight[target * stride] : 0;
    }
    const double divisor = instruction.average && total != 0 ? total : 1;
    const double scale = -1 / divisor;
    for (T& factor : factors) factor = static_cast<T>(factor * scale);
    *outputs[2]->data<T>() = static_cast<T>(divisor);
  });
}

}  // namespace spool::detail::kernels::cpu
