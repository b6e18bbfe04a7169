#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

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
    const auto size = std::bit_cast<uint64_t>(std::abs(double{value}));
    return value < 0 ? sign - size : sign + size;
  } else {
    return static_cast<uint64_t>(static_cast<int64_t>(value)) ^ sign;
  }
}

// A stable pass for each byte in which the keys differ. The indices start out in order.
void sort_by_bytes(std::span<SortEntry> entries) {
  SortEntry differing = 0;
  for (const SortEntry entry : entries) differing |= entry ^ entries[0];
  SmallVector<SortEntry, 8> spare(entries.size());
  std::span<SortEntry> from = entries;
  std::span<SortEntry> to = spare;
  for (int shift = 0; shift < 64; shift += 8) {
    const auto byte_of = [shift](SortEntry x) {
      return static_cast<uint64_t>(x >> 64) >> shift & 255;
    };
    if (byte_of(differing) == 0) continue;
    std::array<int64_t, 256> starts{};
    for (const SortEntry entry : from) ++starts[byte_of(entry)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (const SortEntry entry : from) to[starts[byte_of(entry)]++] = entry;
    std::swap(from, to);
  }
  if (from.data() != entries.data()) std::ranges::copy(from, entries.begin());
}

void sort_front(std::span<SortEntry> entries, int64_t count) {
  if (count >= 128 && count > std::ssize(entries) / 4) return sort_by_bytes(entries);
  const auto middle = entries.begin() + count;
  // A heap wins while most entries need only be compared with its top.
  if (count <= std::ssize(entries) / 64)
    return std::partial_sort(entries.begin(), middle, entries.end());
  std::nth_element(entries.begin(), middle, entries.end());
  std::sort(entries.begin(), middle);
}

// A binary search without a branch, which would be mispredicted every other time.
template <class T>
int64_t count_leading(std::span<T> row, const auto& holds) {
  int64_t first = 0;
  for (int64_t left = std::ssize(row); left > 1; left -= left / 2)
    first += holds(row[first + left / 2 - 1]) * (left / 2);
  return row.empty() ? 0 : first + holds(row[first]);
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

void run(const Search& instruction, Operands inputs, Operands outputs) {
  const Array& rows = *inputs[0];
  const Array& points = *inputs[1];
  const int64_t length = rows.shape()[-1];
  const int64_t per_row = points.shape()[-1];
  const std::span<int64_t> counts = outputs[0]->elements<int64_t>();
  share_out(points.numel(), 16, [&](int64_t begin, int64_t end) {
    dispatch(rows.dtype(), [&]<class T>() {
      for (int64_t i = begin; i < end; ++i) {
        const std::span row(rows.data<T>() + i / per_row * length, length);
        const T point = points.data<T>()[i];
        if (std::isnan(point)) {
          counts[i] =
              count_leading(row, [&](T x) { return instruction.with_equal || !std::isnan(x); });
        } else {
          counts[i] = instruction.with_equal ? count_leading(row, [&](T x) { return x <= point; })
                                             : count_leading(row, [&](T x) { return x < point; });
        }
      }
    });
  });
}

}  // namespace spool::detail::kernels::cpu
