#include <spool/onnx/detail/export/ragged.h>

namespace spool::detail::exporting {

Term starts_of(const Term& offsets) { return sliced(offsets, 0, 0, -1); }
Term ends_of(const Term& offsets) { return sliced(offsets, 0, 1, to_end); }
Term lengths_of(const Term& offsets) { return ends_of(offsets) - starts_of(offsets); }

Term offsets_from(const Term& lengths) {
  return node("CumSum", {joined({Ints{0}, as(lengths, DType::i64)}), 0});
}

Term largest_of(const Term& counts) {
  return reduced("ReduceMax", joined({Ints{0}, as(counts, DType::i64)}), {0}, false);
}

// A row's sequence is the count of those that end at or before it.
Term owners_of(const Term& offsets) {
  const Term ends = ends_of(offsets);
  const Term none = filled(list_of({taken(offsets, -1) + 1}), 0, DType::i64);
  const Term endings = scattered(none, ends, filled(shape_of(ends), 1, DType::i64), "add");
  return sliced(node("CumSum", {endings, 0}), 0, 0, -1);
}

Term positions_of(const Term& offsets) {
  return up_to(taken(offsets, -1)) - taken(offsets, owners_of(offsets));
}

Term rows_like(const Term& x, const Part& count, const Part& value) {
  const Term counts = as(beside(typed(x, DType::i64), count), DType::i64);
  return node("Expand", {beside(x, value), joined({list_of({counts}), shape_of(x, 1)})});
}

Term rows_or(const Term& x, const Term& picks, const Term& is_valid, const Part& value) {
  return taken(joined({x, rows_like(x, 1, value)}), choice(is_valid, picks, -1));
}

Term combined(const Term& start, const Term& owners, const Term& rows, int rank,
              std::string reduction) {
  const Term places = node("Expand", {column(owners, rank), shape_of(rows)});
  return scattered(start, places, rows, std::move(reduction));
}

Term padded(const Term& x, const Term& offsets, const Part& value) {
  const Term picks = column(starts_of(offsets), 2) + up_to(largest_of(lengths_of(offsets)));
  return rows_or(x, picks, picks < column(ends_of(offsets), 2), value);
}

Term unpadded(const Term& x, const Term& offsets) {
  return node("GatherND",
              {x, joined({column(owners_of(offsets), 2), column(positions_of(offsets), 2)}, 1)});
}

}  // namespace spool::detail::exporting
