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

// The same for a LinkedScan. `links` starts at the one between the first two rows. Neighbouring
// columns lie `gap` apart, and those of the links `link_gap`.
template <class T>
void scan_linked(const T* in, const T* links, T* out, int64_t length, int64_t step, int64_t width,
                 int64_t gap, int64_t link_gap) {
  using Total = std::conditional_t<std::floating_point<T>, double, uint64_t>;
  std::array<Total, scan_width> totals;
  for (int64_t i = 0; i < width; ++i) totals[i] = out[i * gap] = in[i * gap];
  for (int64_t at = step; at != length * step; at += step) {
    for (int64_t i = 0; i < width; ++i) {
      totals[i] = in[at + i * gap] + links[at - step + i * link_gap] * totals[i];
      out[at + i * gap] = static_cast<T>(totals[i]);
    }
  }
}

}  // namespace

void run(const LinkedScan& instruction, Operands inputs, Operands outputs) {
  const Array& out = *outputs[0];
  if (out.numel() == 0) return;
  const int64_t length = out.size(instruction.axis);
  if (length == 1) return copy(out, *inputs[0]);
  const int64_t inner = out.stride(instruction.axis);
  // Along the last axis, a few rows take the place of the columns, so that no step waits.
  const int64_t columns = inner == 1 ? out.numel() / length : inner;
  const int64_t width = inner == 1 ? 8 : scan_width;
  const int64_t strips = divide_up(columns, width);
  const auto gap = [&](int64_t rows) { return inner == 1 ? rows : 1; };
  const auto scan = [&]<class T>(int64_t task) {
    const int64_t column = task % strips * width;
    const auto start = [&](int64_t rows) {
      return (task / strips * rows + (instruction.from_end ? rows - 1 : 0)) * inner +
             column * gap(rows);
    };
    scan_linked(inputs[0]->data<T>() + start(length), inputs[1]->data<T>() + start(length - 1),
                out.data<T>() + start(length), length, instruction.from_end ? -inner : inner,
                std::min(width, columns - column), gap(length), gap(length - 1));
  };
  share_out(out.numel() / (length * columns) * strips, length * std::min(columns, width),
            [&](int64_t begin, int64_t end) {
              for (int64_t task = begin; task < end; ++task) {
                if (out.dtype() == DType::i64) {
                  scan.template operator()<int64_t>(task);
                } else {
                  dispatch_floating(out.dtype(),
                                    [&]<class T>() { scan.template operator()<T>(task); });
                }
              }
            });
}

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
