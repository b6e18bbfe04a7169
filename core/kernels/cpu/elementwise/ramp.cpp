#include <spool/core/kernels/cpu/loop/plain.h>
#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels::cpu {

void run(const Ramp& instruction, Operands /*inputs*/, Operands outputs) {
  const Scalar start = instruction.start;
  const Scalar step = instruction.step;
  const bool whole = instruction.is_whole();
  dispatch(outputs[0]->dtype(), [&]<class T>() {
    const std::span<T> out = outputs[0]->elements<T>();
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      out[i] = whole ? convert<T>(wrapping_add(start.to<int64_t>(),
                                               wrapping_multiply(i, step.to<int64_t>())))
                     : convert<T>(start.to<double>() + static_cast<double>(i) * step.to<double>());
    }
  });
}

}  // namespace spool::detail::kernels::cpu
