#pragma once

#include <spool/transforms/detail/c/snapshot.h>

#include <map>

namespace spool::detail::c {

/// A snapshot, made ready to print. What follows from constants alone has become constants, and the
/// checks of indices come as early as they can.
struct Plan : Snapshot {
  /// By the steps' origins: their instructions at the next call. That shows how far a count of
  /// steps and a place in a random stream move on.
  std::map<size_t, kernels::Instruction> next = {};
  /// For each temporary slot, its first element among the temporaries of its dtype.
  std::vector<int64_t> offsets = {};
  std::map<DType, int64_t> temporaries = {};
  /// The copies that put the state back after a failed check.
  std::vector<graph::Step> restorations = {};
};

/// Refuses a function that C cannot repeat.
Plan make_plan(std::array<Snapshot, 2> calls);

/// The first element that an array with elements shows of its storage, and the one after the last.
std::pair<int64_t, int64_t> reach_of(const Array& x);

}  // namespace spool::detail::c
