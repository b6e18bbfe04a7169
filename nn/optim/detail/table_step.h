#pragma once

// A step on the rows of a table that were looked up, at the cost of those rows.

#include <spool/autograd/detail/notes.h>
#include <spool/core/base/function_ref.h>
#include <spool/nn/optim/optimizer.h>

namespace spool::detail {

/// The rows to step, each with its whole gradient however often it is listed. Undefined where the
/// step is a dense one.
GradRows rows_to_step(const Tensor& parameter, GroupTraits::OtherRows others);

/// Has `step` move copies of those rows of the table and of its state, and puts them back.
void step_rows(const Tensor& table, std::span<Tensor> state, const GradRows& rows,
               GroupTraits::OtherRows others, FunctionRef<void(Tensor&, std::span<Tensor>)> step);

}  // namespace spool::detail
