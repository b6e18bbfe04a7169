#include <spool/core/kernels/launch.h>

#include <vector>

namespace spool::detail::kernels {
namespace {

Array run_on_rows(const auto& instruction, const Array& x, int64_t rows, DType dtype) {
  const Array input = contiguous(x);
  Array out(x.shape().with_size(0, rows), dtype, x.device());
  launch(instruction, {&input}, {&out});
  return out;
}

}  // namespace

void decompose(const RepeatRows& instruction, Operands inputs, Operands outputs) {
  const Array& out = *outputs[0];
  std::vector<int64_t> segments;
  for (size_t i = 1; i < instruction.offsets.size(); ++i)
    segments.resize(instruction.offsets[i], static_cast<int64_t>(i) - 1);
  copy(out, gather(*inputs[0], 0, spread(table(segments, out.device()), 0, out.shape())));
}

void decompose(const SegmentPeaks& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const std::span<const int64_t> offsets = instruction.offsets;
  const Array peaks = repeat_rows(reduce_segments(Reducer::max, x, offsets), offsets);
  const Array is_peak =
      map(Formula::maximum, map(Formula::equal, x, peaks), map(Formula::not_equal, x, x));
  const Array rows = spread(ramp(x.size(0), 0, 1, DType::i64, x.device()), 0, x.shape());
  const Array beyond = number(x.size(0), DType::i64);
  const Array first = reduce_segments(Reducer::min, where(is_peak, rows, beyond), offsets);
  copy(*outputs[0], where(map(Formula::less, first, beyond), first, number(0, DType::i64)));
}

// Of the rows that are scattered to one place, the last stays.
void decompose(const GroupPeaks& /*instruction*/, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array rising = sorted_indices(x, 0, x.size(0), true).slice(0, x.size(0) - 1, x.size(0), -1);
  fill(*outputs[0], -1);
  scatter(*outputs[0], 0, gather(spread(*inputs[1], 0, x.shape()), 0, rising), rising);
}

void decompose(const PickRows& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array& out = *outputs[0];
  if (x.numel() == 0) return fill(out, instruction.fill);
  const Array picks = table(instruction.picks, out.device());
  const Array zero = number(0, DType::i64);
  const Array rows = gather(x, 0, spread(map(Formula::maximum, picks, zero), 0, out.shape()));
  const Array missing = spread(map(Formula::less, picks, zero), 0, out.shape());
  copy(out, where(missing, number(instruction.fill, x.dtype()), rows));
}

Array repeat_rows(const Array& x, std::span<const int64_t> offsets) {
  return run_on_rows(RepeatRows{offsets}, x, offsets.back(), x.dtype());
}

Array find_segment_peaks(const Array& x, std::span<const int64_t> offsets) {
  return run_on_rows(SegmentPeaks{offsets}, x, std::ssize(offsets) - 1, DType::i64);
}

Array find_group_peaks(const Array& x, const Array& ids, int64_t count) {
  const Array rows = contiguous(x);
  const Array list = contiguous(ids);
  Array out(x.shape().with_size(0, count), DType::i64, x.device());
  launch(GroupPeaks(), {&rows, &list}, {&out});
  return out;
}

Array pick_rows(const Array& x, std::span<const int64_t> picks, Scalar fill) {
  return run_on_rows(PickRows{picks, fill}, x, std::ssize(picks), x.dtype());
}

Array as_matrix(const Array& x) {
  const int64_t width = x.shape().without_axis(0).numel();
  return x.view({x.size(0), width}, {width, 1});
}

}  // namespace spool::detail::kernels
