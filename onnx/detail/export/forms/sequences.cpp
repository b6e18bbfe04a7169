#include <spool/onnx/detail/export/forms.h>
#include <spool/onnx/detail/export/ragged.h>
#include <spool/ops/sequences/sequence_pool.h>

namespace spool::detail::exporting {
namespace {

// The rows of the first input, each in one of `count` groups.
struct Groups {
  Term rows, owners, count;
  int rank;

  Term sum(const Term& of) const {
    return combined(rows_like(numeric(of), count, 0), owners, of, rank, "add");
  }

  // Zeros for a group without rows.
  Term pick(Pool pool) const {
    const Term size = size_of(rows, 0);
    const bool is_last = pool == Pool::last;
    const Term nowhere = is_last ? beside(size, -1) : size;
    const Term picks = scattered(node("Expand", {nowhere, list_of({count})}), owners, up_to(size),
                                 is_last ? "max" : "min");
    const Term picked = taken(joined({rows, rows_like(rows, 1, 0)}), picks);
    return pool == Pool::max ? combined(picked, owners, rows, rank, "max") : picked;
  }
};

Groups sequences_in(Call& call, const Term& offsets) {
  return {call.in(0), owners_of(offsets), size_of(offsets, 0) - 1, call.rank(0)};
}

Groups segments_in(Call& call, size_t count_setting) {
  return {call.in(0), call.in(1, DType::i64), call.number(count_setting), call.rank(0)};
}

Term sequence_softmax_form(Call& call) {
  const Groups groups = sequences_in(call, call.offsets_of(0));
  const Term peaks = taken(groups.pick(Pool::max), groups.owners);
  const Term is_masked = is_equal(peaks, -std::numeric_limits<double>::infinity());
  const Term exps = node("Exp", {groups.rows - peaks});
  return choice(is_masked, 0, exps / taken(groups.sum(exps), groups.owners));
}

Term shift_form(Call& call) {
  const Term x = call.in(0), offsets = call.offsets();
  const Term from = up_to(size_of(x, 0)) + call.number(0);
  const Term owners = owners_of(offsets);
  const Term is_inside =
      node("And", {from > taken(offsets, owners) - 1, from < taken(ends_of(offsets), owners)});
  return rows_or(x, from, is_inside, 0);
}

// The rows of new sequences, each a run of `lengths` that begins at `starts`.
struct Runs {
  Runs(const Term& starts, const Term& lengths)
      : offsets(offsets_from(lengths)),
        rows(taken(starts, owners_of(offsets)) + positions_of(offsets)) {}

  Term offsets, rows;
};

Runs chosen_sequences(const Term& offsets, const Term& indices) {
  return {taken(starts_of(offsets), indices), taken(lengths_of(offsets), indices)};
}

Term take_runs(Call& call, const Term& x, const Runs& runs) {
  call.set_offsets(runs.offsets);
  return taken(x, runs.rows);
}

Term sequence_concat_form(Call& call) {
  std::vector<Part> rows, starts, lengths;
  Term before = call.builder().number(0);
  for (size_t i = 0; i < call.inputs(); ++i) {
    const Term offsets = call.offsets_of(i);
    rows.emplace_back(call.in(i, call.dtype()));
    starts.emplace_back(column(starts_of(offsets) + before, 2));
    lengths.emplace_back(column(lengths_of(offsets), 2));
    before = before + size_of(call.in(i), 0);
  }
  const Term pieces = joined(lengths, 1);
  call.set_offsets(offsets_from(reduced("ReduceSum", pieces, {1}, false)));
  const Runs runs(reshaped(joined(starts, 1), Ints{-1}), reshaped(pieces, Ints{-1}));
  return taken(joined(rows), runs.rows);
}

Term sequence_repeat_form(Call& call) {
  const Term owners = owners_of(call.offsets(0, static_cast<int>(call.whole(0))));
  if (!call.is_ragged(0)) return taken(call.in(0), owners);
  return take_runs(call, call.in(0), chosen_sequences(call.offsets_of(0), owners));
}

Term select_sequences_form(Call& call) {
  Term picks = reshaped(call.in(1, DType::i64), Ints{-1});
  std::vector<Term> levels;
  for (int level = 0; level < call.levels(0); ++level) {
    const Runs runs = chosen_sequences(call.offsets_of(0, level), picks);
    levels.push_back(runs.offsets);
    picks = runs.rows;
  }
  for (int level = 0; const Term& offsets : levels) call.set_offsets(offsets, level++);
  return taken(call.in(0), picks);
}

}  // namespace

std::vector<Form> sequence_forms() {
  return {
      {{"SequenceExpand"}, [](Call& call) { return taken(call.in(0), owners_of(call.offsets())); }},
      {{"SequenceSum"},
       [](Call& call) { return sequences_in(call, call.offsets()).sum(call.in(0, call.dtype())); }},
      {{"SegmentSum"},
       [](Call& call) { return segments_in(call, 0).sum(call.in(0, call.dtype())); }},
      {{"SequencePick"},
       [](Call& call) {
         return sequences_in(call, call.offsets_of(0)).pick(static_cast<Pool>(call.whole(0)));
       }},
      {{"SegmentPick"},
       [](Call& call) { return segments_in(call, 1).pick(static_cast<Pool>(call.whole(0))); }},
      {{"SequenceSoftmax"}, sequence_softmax_form},
      {{"SequenceShift"}, shift_form},

      {{"sequence_lengths"}, [](Call& call) { return lengths_of(call.offsets()); }},
      {{"sequence_positions"}, [](Call& call) { return positions_of(call.offsets()); }},
      {{"UpToLongest"},
       [](Call& call) {
         call.leave_rows_open();
         return up_to(largest_of(call.in(0)));
       }},

      {{"sequence_reverse"},
       [](Call& call) {
         const Term offsets = call.offsets_of(0);
         const Term lasts = taken(ends_of(offsets) - 1, owners_of(offsets));
         return taken(call.in(0), lasts - positions_of(offsets));
       }},
      {{"sequence_concat"}, sequence_concat_form},
      {{"sequence_slice"},
       [](Call& call) {
         const Term starts = starts_of(call.offsets_of(0));
         const Term lengths = node("Expand", {call.in(2, DType::i64), shape_of(starts)});
         return take_runs(call, call.in(0), {starts + call.in(1, DType::i64), lengths});
       }},
      {{"sequence_repeat"}, sequence_repeat_form},
      {{"select_sequences"}, select_sequences_form},
      {{"sequence_pad"},
       [](Call& call) {
         return padded(call.in(0), call.offsets_of(0), call.number(0, call.dtype()));
       }},
      {{"sequence_unpad"},
       [](Call& call) {
         const Term offsets = offsets_from(call.in(1));
         call.set_offsets(offsets);
         return unpadded(call.in(0), offsets);
       }},
  };
}

}  // namespace spool::detail::exporting
