#pragma once

#include <spool/ops/binary.h>
#include <spool/ops/losses/losses.h>
#include <spool/ops/reducing/reductions.h>

namespace spool::detail {

inline Tensor reduce_terms(const Tensor& terms, Reduction reduction) {
  if (reduction == Reduction::none) return terms;
  if (reduction == Reduction::sum || terms.numel() == 0 || terms.rank() == 0) return sum(terms);
  return reduction == Reduction::mean ? mean(terms) : sum(terms) / terms.size(0);
}

}  // namespace spool::detail
