#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <array>

namespace spool::detail::kernels::cpu {
namespace {

constexpr int64_t scan_width = 256;

// Scans `width` neighbouring columns at once, down `length` rows that lie `step` apart.
template <class In, class T>
void scan_columns(const In* in, T* out, int64_t length, int64_t step, int64_t width) {
  using Total = std::conditional_t<std::floating_point<T>, double, uint64_t>;
  if (width == 1) {  // apart, so that the total stays in a register
    Total total = 0;
    int64_t row = 0;
    // In fours, so that the additions need not all wait for each other.
    for (; row + 4 <= length; row += 4) {
      Total part = 0;
#pragma GCC unroll 4
      for (int64_t i = row; i < row + 4; ++i)
        out[i * step] = static_cast<T>(total + (part += in[i * step]));
      total += part;
    }
    for (; row < length; ++row) out[row * step] = static_cast<T>(total += in[row * step]);
    return;
  }
  std::array<Total, scan_width> totals;
  std::fill_n(totals.begin(), width, 0);
  for (int64_t row = 0; row < length; ++row) {
    for (int64_t i = 0; i < width; ++i)
      out[row * step + i] = static_cast<T>(totals[i] += in[row * step + i]);
  }
}

}  // namespace

void run(const Scan& instruction, Operands inputs, Operands outputs) {
  const Array& terms = *inputs[0];
  const Array& sums = *outputs[0];
  if (terms.numel() == 0) return;
  const bool from_end = instruction.from_end;
  const int64_t length = terms.size(instruction.axis);
  const int64_t inner = sums.stride(instruction.axis);
  const int64_t strips = divide_up(inner, scan_width);
  const auto scan = [&]<class In, class T>(int64_t task) {
    const int64_t column = task % strips * scan_width;
    const int64_t start = (task / strips * length + (from_end ? length - 1 : 0)) * inner + column;
    scan_columns(terms.data<In>() + start, sums.data<T>() + start, length,
                 from_end ? -inner : inner, std::min(scan_width, inner - column));
  };
  share_out(terms.numel() / (length * inner) * strips, length * std::min(inner, scan_width),
            [&](int64_t begin, int64_t end) {
              if (terms.dtype() != sums.dtype()) {
                for (int64_t task = begin; task < end; ++task)
                  scan.template operator()<float, double>(task);
                return;
              }
              dispatch(terms.dtype(), [&]<class T>() {
                if constexpr (sizeof(T) == 1) {
                  refuse_as_not_floating(terms.dtype());
                } else {
                  for (int64_t task = begin; task < end; ++task)
                    scan.template operator()<T, T>(task);
                }
              });
            });
}

}  // namespace spool::detail::kernels::cpu
