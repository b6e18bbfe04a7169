#include <spool/ops/detail/family.h>
#include <spool/ops/detail/sequences.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/sequences/sequence_conv.h>
#include <spool/ops/shapes/joins.h>

namespace spool {
namespace {

// Row t is row t + shift of the same sequence, or zeros.
Tensor shifted_in_sequences(const Tensor& x, int64_t shift) {
  if (shift == 0) return x;
  if (transcribing()) {
    return transcribe("SequenceShift", {x}, {shift, x.lod()},
                      [&] { return shifted_in_sequences(x, shift); });
  }
  const std::span<const int64_t> offsets = x.lod().level(-1);
  detail::Picks picks(x.size(0), -1);
  for (size_t i = 0; i + 1 < offsets.size(); ++i) {
    for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row) {
      if (shift >= offsets[i] - row && shift < offsets[i + 1] - row) picks[row] = row + shift;
    }
  }
  return detail::pick_rows(x, picks, x.lod());
}

}  // namespace

Tensor sequence_conv(const Tensor& x, const Tensor& filter, int64_t width, int64_t start) {
  detail::sequence_offsets("sequence_conv", x);
  int64_t stop = 0;
  if (width < 1 || __builtin_add_overflow(start, width, &stop))
    throw ValueError("sequence_conv: there is no window of width {} from {} on", width, start);
  if (x.rank() != 2 || filter.rank() != 2 || filter.size(0) % width != 0 ||
      filter.size(0) / width != x.size(1)) {
    throw ShapeError(
        "sequence_conv: the input {} and the filter {} do not fit: they must be [rows, features] "
        "and [{} * features, out]",
        x.shape(), filter.shape(), width);
  }
  if (x.size(1) == 0) return matmul(x, filter);
  Inputs window;
  for (int64_t shift = start; shift < stop; ++shift)
    window.push_back(shifted_in_sequences(x, shift));
  return matmul(concat(window, 1), filter);
}

}  // namespace spool
