#include <spool/core/broadcast.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/nn/optim/detail/table_step.h>
#include <spool/ops/binary.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/expand.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>

namespace spool::detail {

GradRows rows_to_step(const Tensor& parameter, GroupTraits::OtherRows others) {
  const Ref<Notes>& notes = parameter.impl().notes;
  if (others == GroupTraits::OtherRows::stepped || !notes || !notes->is_table) return {};
  Inputs ids, values;
  {
    const std::scoped_lock lock(notes->grad_mutex);
    for (const GradRows& rows : notes->grad_rows) {
      ids.push_back(rows.ids);
      values.push_back(rows.values);
    }
  }
  if (ids.empty()) {
    if (others != GroupTraits::OtherRows::left_out || !parameter.grad().defined()) return {};
    return {arange(parameter.size(0)), parameter.grad()};
  }
  // Of the entries that name one row, the last stands for all. No size depends on the ids.
  const Tensor list = ids.size() == 1 ? ids[0] : concat(ids);
  const Tensor terms = values.size() == 1 ? values[0] : concat(values);
  const Array board({parameter.size(0)}, DType::i64, parameter.device());
  kernels::scatter(board, 0, list.array(), arange(list.numel()).array());
  const Tensor last(kernels::gather(board, 0, list.array()));
  return {list, index_select(index_add(zeros_like(terms), 0, last, terms), 0, last)};
}

void step_rows(const Tensor& table, std::span<Tensor> state, const GradRows& rows,
               GroupTraits::OtherRows others, FunctionRef<void(Tensor&, std::span<Tensor>)> step) {
  Inputs wholes = {table};
  wholes.append(state);
  Inputs parts;
  for (const Tensor& whole : wholes) parts.push_back(index_select(whole, 0, rows.ids));
  step(parts[0], {parts.data() + 1, state.size()});

  if (others == GroupTraits::OtherRows::left_out) {
    const Shape column = pad_to_rank({}, table.rank()).with_size(0, rows.ids.numel());
    const Tensor moves = sum_to(not_equal(rows.values, 0), column) > 0;
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = where(moves, parts[i], index_select(wholes[i], 0, rows.ids));
  }
  for (size_t i = 0; i < parts.size(); ++i) index_assign(wholes[i], 0, rows.ids, parts[i]);
}

}  // namespace spool::detail
