#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <cstring>

namespace spool::detail::kernels::cpu {

void run(const Triangle& instruction, Operands inputs, Operands outputs) {
  const Array& result = *outputs[0];
  if (result.numel() == 0) return;
  copy(result, *inputs[0]);
  const bool lower = instruction.lower;
  const int64_t rows = result.shape()[-2];
  const int64_t columns = result.shape()[-1];
  const int64_t width = size_of(result.dtype());
  const int64_t shift = instruction.diagonal + (lower ? 1 : 0);
  share_out(result.numel() / columns, columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t border = std::clamp<int64_t>(row % rows + shift, 0, columns);
      const int64_t first = lower ? border : 0;
      const int64_t last = lower ? columns : border;
      std::memset(result.bytes() + (row * columns + first) * width, 0, (last - first) * width);
    }
  });
}

}  // namespace spool::detail::kernels::cpu
