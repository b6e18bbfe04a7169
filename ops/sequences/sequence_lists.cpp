// The part of sequence_edit.h that treats a LoD tensor as a list of its outermost sequences.
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/sequences.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>

namespace spool {
namespace {

struct EntryRange {
  int64_t first, end;
};

// Appends the entries in a range of level `from` of `lod`, and all below them, to the last levels
// of `offsets`. Returns the rows that they cover.
EntryRange append_entries(Lod::Levels& offsets, const Lod& lod, int from, EntryRange range) {
  for (int level = from; level < lod.levels(); ++level) {
    const std::span<const int64_t> source = lod.level(level);
    std::vector<int64_t>& target = offsets.end()[level - lod.levels()];
    for (int64_t i = range.first; i < range.end; ++i)
      target.push_back(target.back() + source[i + 1] - source[i]);
    range = {source[range.first], source[range.end]};
  }
  return range;
}

}  // namespace

Tensor from_sequences(const Inputs& sequences) {
  if (sequences.empty()) throw ValueError("from_sequences: the list of tensors is empty");
  for (const Tensor& sequence : sequences) detail::require_defined("from_sequences", sequence);
  const Tensor& first = sequences[0];
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 0 || sequence.shape().without_axis(0) != first.shape().without_axis(0)) {
      throw ShapeError("from_sequences: shapes {} and {} must have rows, and agree on other axes",
                       first.shape(), sequence.shape());
    }
    if (sequence.lod().levels() != first.lod().levels())
      throw LodError("from_sequences: the LoDs {} and {} differ in depth", first.lod(),
                     sequence.lod());
  }

  const Tensor rows = concat(sequences);
  Lod::Levels offsets(first.lod().levels() + 1, {0});
  for (const Tensor& sequence : sequences) {
    const Lod& lod = sequence.lod();
    const int64_t length = lod.empty() ? sequence.size(0) : lod.sequences(0);
    offsets[0].push_back(offsets[0].back() + length);
    append_entries(offsets, lod, 0, {0, length});
  }
  return with_lod(rows, Lod::from_offsets(offsets));
}

std::vector<Tensor> to_sequences(const Tensor& x) {
  detail::sequence_offsets("to_sequences", x);
  const std::span<const int64_t> outermost = x.lod().level(0);
  std::vector<int64_t> sizes;
  std::vector<Lod> lods;
  for (size_t i = 0; i + 1 < outermost.size(); ++i) {
    Lod::Levels offsets(x.lod().levels() - 1, {0});
    const EntryRange rows = append_entries(offsets, x.lod(), 1, {outermost[i], outermost[i + 1]});
    sizes.push_back(rows.end - rows.first);
    lods.push_back(Lod::from_offsets(offsets));
  }
  std::vector<Tensor> sequences = split(x, sizes);
  for (size_t i = 0; i < sequences.size(); ++i) sequences[i] = with_lod(sequences[i], lods[i]);
  return sequences;
}

Tensor select_sequences(const Tensor& x, const Tensor& indices) {
  if (transcribing()) {
    return transcribe("select_sequences", {x, indices}, {},
                      [&] { return select_sequences(x, indices); });
  }
  detail::sequence_offsets("select_sequences", x);
  if (indices.rank() > 1) {
    throw ShapeError("select_sequences: the indices must be a list, but their shape is {}",
                     indices.shape());
  }
  if (!is_integer(indices.dtype())) {
    throw DTypeError(
        "select_sequences: the indices are {}, not integers. Use cast(indices, DType::i64).",
        indices.dtype());
  }
  Lod::Levels offsets(x.lod().levels(), {0});
  std::vector<int64_t> rows;
  for (const int64_t index : indices.to_vector<int64_t>()) {
    if (index < 0 || index >= x.lod().sequences(0)) {
      throw IndexError("select_sequences: index {} is out of range for {} sequences", index,
                       x.lod().sequences(0));
    }
    const EntryRange range = append_entries(offsets, x.lod(), 0, {index, index + 1});
    for (int64_t row = range.first; row < range.end; ++row) rows.push_back(row);
  }
  return index_select(
      x, 0, with_lod(Tensor(kernels::table(rows, x.device())), Lod::from_offsets(offsets)));
}

}  // namespace spool
