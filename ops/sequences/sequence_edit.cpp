#include <spool/core/kernels/fast_paths/rows.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/sequences.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/shapes/joins.h>

#include <numeric>

namespace spool {
namespace {

using detail::outer_levels;
using detail::pick_rows;
using detail::sequence_offsets;

class PickRows final : public Operator {
 public:
  PickRows(detail::Picks picks, Lod lod, Scalar fill)
      : picks_(std::move(picks)), lod_(std::move(lod)), fill_(fill) {}

  std::string_view name() const override { return "PickRows"; }

  Tensor forward(Inputs in) override {
    return Tensor(kernels::pick_rows(in[0].array(), picks_, fill_), lod_);
  }

  Gradients backward(const Tensor& grad) override {
    return {pick_rows(grad, detail::undo_picks(picks_, input_shape(0)[0]))};
  }

 private:
  detail::Picks picks_;
  Lod lod_;
  Scalar fill_;
};

// Puts new sequences together from runs of old rows.
class Splice {
 public:
  void take(int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) picks_.push_back(row);
  }
  void end_sequence() { offsets_.push_back(std::ssize(picks_)); }

  Tensor apply(const Tensor& rows, const Lod& outer) const {
    return pick_rows(rows, picks_, detail::with_last_level(outer, offsets_));
  }

 private:
  detail::Picks picks_;
  std::vector<int64_t> offsets_ = {0};
};

void require_counts(std::string_view op, std::string_view what, const Tensor& counts) {
  if (!is_integer(counts.dtype())) {
    throw DTypeError("{}: the {} are {}, not integers. Use cast({}, DType::i64).", op, what,
                     counts.dtype(), what);
  }
}

// One integer for each sequence, and none negative.
std::vector<int64_t> read_counts(std::string_view op, std::string_view what, const Tensor& counts,
                                 int64_t sequences) {
  if (counts.shape() != Shape{sequences}) {
    throw ShapeError("{}: the {} are {}, but must be a list with one for each of {} sequences", op,
                     what, counts.shape(), sequences);
  }
  require_counts(op, what, counts);
  std::vector<int64_t> values = counts.to_vector<int64_t>();
  for (const int64_t value : values) {
    if (value < 0) throw ValueError("{}: {} is among the {}, and negative", op, value, what);
  }
  return values;
}

}  // namespace

Tensor detail::pick_rows(const Tensor& x, const Picks& picks, const Lod& lod, Scalar fill) {
  return perform<PickRows>({x}, picks, lod, fill);
}

detail::Picks detail::undo_picks(const Picks& picks, int64_t rows) {
  detail::Picks places(rows, -1);
  for (int64_t place = 0; const int64_t row : picks) {
    if (row >= 0) places[row] = place;
    ++place;
  }
  return places;
}

Tensor sequence_lengths(const Tensor& x) {
  if (transcribing()) {
    return transcribe("sequence_lengths", {}, {x.lod()}, [&] { return sequence_lengths(x); });
  }
  const std::span<const int64_t> offsets = sequence_offsets("sequence_lengths", x);
  detail::SmallVector<int64_t, 4> lengths(offsets.size() - 1);
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = offsets[i + 1] - offsets[i];
  return Tensor(kernels::table(lengths, x.device()), outer_levels(x.lod()));
}

Tensor sequence_positions(const Tensor& x) {
  if (transcribing()) {
    return transcribe("sequence_positions", {}, {x.lod()}, [&] { return sequence_positions(x); });
  }
  const std::span<const int64_t> offsets = detail::sequence_offsets("sequence_positions", x);
  std::vector<int64_t> positions(x.size(0));
  for (size_t i = 1; i < offsets.size(); ++i)
    std::iota(positions.begin() + offsets[i - 1], positions.begin() + offsets[i], 0);
  return Tensor(kernels::table(positions, x.device()), x.lod());
}

Tensor sequence_reverse(const Tensor& x) {
  if (transcribing()) {
    return transcribe("sequence_reverse", {x}, {}, [&] { return sequence_reverse(x); });
  }
  const std::span<const int64_t> offsets = sequence_offsets("sequence_reverse", x);
  detail::Picks picks(x.size(0));
  const auto rows = picks.begin();
  std::iota(rows, picks.end(), 0);
  for (size_t i = 0; i + 1 < offsets.size(); ++i)
    std::reverse(rows + offsets[i], rows + offsets[i + 1]);
  return pick_rows(x, picks, x.lod());
}

Tensor sequence_concat(const Inputs& tensors) {
  if (transcribing())
    return transcribe("sequence_concat", tensors, {}, [&] { return sequence_concat(tensors); });
  if (tensors.empty()) throw ValueError("sequence_concat: the list of tensors is empty");
  const Tensor& first = tensors[0];
  const int64_t sequences = std::ssize(sequence_offsets("sequence_concat", first)) - 1;
  const Lod outer = outer_levels(first.lod());
  for (const Tensor& part : tensors) {
    if (std::ssize(sequence_offsets("sequence_concat", part)) - 1 != sequences ||
        outer_levels(part.lod()) != outer) {
      throw LodError(
          "sequence_concat: the LoDs {} and {} must have the same count of sequences in their last "
          "level, and the same levels above it",
          first.lod(), part.lod());
    }
    if (part.shape().without_axis(0) != first.shape().without_axis(0)) {
      throw ShapeError("sequence_concat: shapes {} and {} must agree on every axis but 0",
                       first.shape(), part.shape());
    }
  }

  Splice splice;
  for (int64_t i = 0; i < sequences; ++i) {
    int64_t base = 0;
    for (const Tensor& part : tensors) {
      const std::span<const int64_t> offsets = part.lod().level(-1);
      splice.take(base + offsets[i], offsets[i + 1] - offsets[i]);
      base += part.size(0);
    }
    splice.end_sequence();
  }
  return splice.apply(concat(tensors), outer);
}

Tensor sequence_slice(const Tensor& x, const Tensor& starts, const Tensor& lengths) {
  if (transcribing()) {
    return transcribe("sequence_slice", {x, starts, lengths}, {},
                      [&] { return sequence_slice(x, starts, lengths); });
  }
  const std::span<const int64_t> offsets = sequence_offsets("sequence_slice", x);
  const auto firsts = read_counts("sequence_slice", "starts", starts, x.lod().sequences());
  const auto counts = read_counts("sequence_slice", "lengths", lengths, x.lod().sequences());
  Splice splice;
  for (size_t i = 0; i < counts.size(); ++i) {
    const int64_t length = offsets[i + 1] - offsets[i];
    if (counts[i] > length - firsts[i]) {
      throw IndexError("sequence_slice: {} rows from row {} on leave sequence {}, which has {}",
                       counts[i], firsts[i], i, length);
    }
    splice.take(offsets[i] + firsts[i], counts[i]);
    splice.end_sequence();
  }
  return splice.apply(x, outer_levels(x.lod()));
}

Tensor sequence_pad(const Tensor& x, Scalar value) {
  if (transcribing()) {
    return transcribe("sequence_pad", {x}, {value}, [&] { return sequence_pad(x, value); });
  }
  const std::span<const int64_t> offsets = sequence_offsets("sequence_pad", x);
  const int64_t sequences = x.lod().sequences();
  int64_t longest = 0;
  for (int64_t i = 0; i < sequences; ++i) longest = std::max(longest, offsets[i + 1] - offsets[i]);
  detail::Picks picks(Shape{sequences, longest}.numel(), -1);
  const auto places = picks.begin();
  for (int64_t i = 0; i < sequences; ++i)
    std::iota(places + i * longest, places + i * longest + offsets[i + 1] - offsets[i], offsets[i]);
  const Shape shape = x.shape().with_size(0, longest).with_axis(0, sequences);
  return with_lod(reshape(pick_rows(x, picks, {}, value), shape), outer_levels(x.lod()));
}

Tensor sequence_unpad(const Tensor& x, const Tensor& lengths) {
  if (transcribing()) {
    return transcribe("sequence_unpad", {x, lengths}, {},
                      [&] { return sequence_unpad(x, lengths); });
  }
  if (x.rank() < 2)
    throw ShapeError("sequence_unpad: x is {}, not [sequences, width, ...]", x.shape());
  const int64_t width = x.size(1);
  Splice splice;
  for (int64_t i = 0;
       const int64_t length : read_counts("sequence_unpad", "lengths", lengths, x.size(0))) {
    if (length > width) {
      throw IndexError("sequence_unpad: sequence {} has length {}, but {} is only {} wide", i,
                       length, x.shape(), width);
    }
    splice.take(i++ * width, length);
    splice.end_sequence();
  }
  return splice.apply(flatten(x, 0, 1),
                      detail::paired_lod("sequence_unpad", x.lod(), lengths.lod()));
}

Tensor sequence_mask(const Tensor& lengths, int64_t width) {
  require_counts("sequence_mask", "lengths", lengths);
  if (width < -1)
    throw ValueError("sequence_mask: the width is {}; it must be a count, or -1", width);
  const auto refuse = [](const kernels::CheckFailure& /*failure*/, int64_t length) {
    throw ValueError("sequence_mask: {} is among the lengths, and negative", length);
  };
  const Tensor counts = cast(lengths, DType::i64);
  kernels::check(minimum(counts, 0).array(), {1, {refuse, "sequence_mask"}});
  const UseDevice here(lengths.device());
  const auto places = [&] { return arange(counts.numel() == 0 ? 0 : max(counts).item<int64_t>()); };
  if (width != -1) return arange(width) < expand_dims(counts, -1);
  return (transcribing() ? transcribe("UpToLongest", {counts}, {}, places) : places()) <
         expand_dims(counts, -1);
}

detail::Entries detail::sequence_edit_ops() {
  const auto padded = [](const Tensor& x) {
    const int64_t few = x.size(0) / 3;
    return sequence_pad(with_lod(x, Lod::from_lengths({{few, 0, x.size(0) - few}})), 0.5);
  };
  const auto unpadded = [](const Tensor& x) {
    return sequence_unpad(x, tensor({2, 0, 1}, DType::i64));
  };
  return {{"PickRows",
           "each row of g goes back to where it was picked; the other rows of dx are 0",
           {{padded, {{4, 2}}}, {unpadded, {{3, 2}}}, {padded, {{0, 2}}}}}};
}

}  // namespace spool
