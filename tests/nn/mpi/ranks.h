#pragma once

// Each of these tests runs on every rank. They use CHECK, since a rank that left a test early would
// be out of step.

#include <spool/mpi.h>

#include "support/testing.h"

namespace testing {

inline bool same_on_all_ranks(const mpi::Group& group, const Tensor& x) {
  const std::vector<Tensor> all = group.all_gather(x);
  const auto bits = [](const Tensor& each) {
    return std::string_view(each.array().data<char>(), each.numel() * size_of(each.dtype()));
  };
  return std::ranges::all_of(all, [&](const Tensor& each) { return bits(each) == bits(all[0]); });
}

inline bool is_last(const mpi::Group& group) { return group.rank() == group.size() - 1; }

}  // namespace testing
