#pragma once

// What the offsets of sequences say about their rows, in ONNX's ops.

#include <spool/onnx/detail/export/terms.h>

namespace spool::detail::exporting {

Term starts_of(const Term& offsets);
Term ends_of(const Term& offsets);
Term lengths_of(const Term& offsets);
Term offsets_from(const Term& lengths);
/// The largest in a list of counts, and 0 if there is none.
Term largest_of(const Term& counts);

/// For each row, the sequence that it is in, and its place in that sequence.
Term owners_of(const Term& offsets);
Term positions_of(const Term& offsets);

/// A list as a column that broadcasts against the rows of a tensor of `rank`.
inline Term column(const Term& list, int rank) { return along(list, 0, rank); }
/// `count` rows like those of x, full of `value`.
Term rows_like(const Term& x, const Part& count, const Part& value);
/// The rows of x at `picks`, which may have any shape, and `value` where `is_valid` is false.
Term rows_or(const Term& x, const Term& picks, const Term& is_valid, const Part& value);
/// Combines each of `rows`, of `rank`, into the row of `start` that `owners` names.
Term combined(const Term& start, const Term& owners, const Term& rows, int rank,
              std::string reduction);

/// [sequences, longest, ...], and back.
Term padded(const Term& x, const Term& offsets, const Part& value);
Term unpadded(const Term& x, const Term& offsets);

}  // namespace spool::detail::exporting
