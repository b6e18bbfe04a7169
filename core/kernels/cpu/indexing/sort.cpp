#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace spool::detail::kernels::cpu {
namespace {

// An element's key, then its index, which breaks ties and so makes any sort stable.
using SortEntry = __uint128_t;

// An unsigned number that is ordered as the values are, so that one sort serves every dtype.
template <class T>
uint64_t sort_key(T value) {
  constexpr uint64_t sign = uint64_t{1} << 63;
  if constexpr (std::floating_point<T>) {
    if (std::isnan(value)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // -0 + 0 is 0
    return (bits & sign) != 0 ? ~bits : bits | sign;
  } else {
    return static_cast<uint64_t>(static_cast<int64_t>(value)) ^ sign;
  }
}

void sort_front(std::span<SortEntry> entries, int64_t count) {
  const auto middle = entries.begin() + count;
  // A heap wins while most entries need only be compared with its top.
  if (count <= std::ssize(entries) / 64)
    return std::partial_sort(entries.begin(), middle, entries.end());
  std::nth_element(entries.begin(), middle, entries.end());
  std::sort(entries.begin(), middle);
}

}  // namespace

void run(const Sort& instruction, Operands inputs, Operands outputs) {
  const Array& rows = *inputs[0];
  const Array& order = *outputs[0];
  const int64_t length = rows.shape()[-1];
  const int64_t count = order.shape()[-1];
  const uint64_t reversal = instruction.descending ? ~uint64_t{0} : 0;
  const int64_t row_count = count == 0 ? 0 : order.numel() / count;
  parallel_for(row_count, divide_up(grain_for(length), 8), [&](int64_t begin, int64_t end) {
    SmallVector<SortEntry, 8> entries(length);
    for (int64_t row = begin; row < end; ++row) {
      dispatch(rows.dtype(), [&]<class T>() {
        const T* values = rows.data<T>() + row * length;
        for (int64_t i = 0; i < length; ++i)
          entries[i] = SortEntry{sort_key(values[i]) ^ reversal} << 64 | static_cast<uint64_t>(i);
      });
      sort_front(entries, count);
      int64_t* out = order.data<int64_t>() + row * count;
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<int64_t>(entries[i]);
    }
  });
}

void run(const Search& /*instruction*/, Operands inputs, Operands outputs) {
  const Array& rows = *inputs[0];
  const Array& points = *inputs[1];
  const int64_t length = rows.shape()[-1];
  const int64_t per_row = points.shape()[-1];
  const std::span<int64_t> counts = outputs[0]->elements<int64_t>();
  share_out(points.numel(), 16, [&](int64_t begin, int64_t end) {
    dispatch_floating(rows.dtype(), [&]<class T>() {
      for (int64_t i = begin; i < end; ++i) {
        const T* row = rows.data<T>() + i / per_row * length;
        counts[i] = std::upper_bound(row, row + length, points.data<T>()[i]) - row;
      }
    });
  });
}

}  // namespace spool::detail::kernels::cpu
