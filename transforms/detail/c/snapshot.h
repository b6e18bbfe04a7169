#pragma once

// One call of a function, as primitives on regions of memory.
#include <spool/autograd/inputs.h>
#include <spool/core/graph/draft.h>
#include <spool/core/system/detail/call_site.h>

#include <optional>

namespace spool::detail::c {

/// An op, and where the program has called it.
struct Site {
  std::string op;
  CallStack stack;

  /// `reason` follows the op and its line.
  [[noreturn]] void refuse(std::string_view reason) const;
};

enum class Kind : uint8_t { temporary, constant, state, input, output };

/// What a storage is to the C program.
struct Region {
  Kind kind;
  /// The storage itself, while its values or its owners may matter.
  std::optional<Array> live = {};
  /// On the CPU, all the elements of a constant, and those that a state starts with.
  std::optional<Array> values = {};
  uint64_t version = 0;
  bool is_own = false;   ///< the call has made it
  bool is_kept = false;  ///< and something holds it after the call
  std::string name = {};
  std::optional<Array> shown = {};  ///< the tensor of that name, or the input or the output
  Lod lod = {};
  std::shared_ptr<const Site> maker = {};
};

/// Its steps are primitives and AdamStep, and a Matmul's right side has dense rows.
struct Snapshot {
  Region& region_of(const Array& x) { return regions[graph::slot_of(x).home]; }
  const Region& region_of(const Array& x) const { return regions[graph::slot_of(x).home]; }
  /// All of a new region, as a list.
  Array add_region(Region region, int64_t count, DType dtype);
  void add_step(graph::Step step, std::shared_ptr<const Site> site);

  graph::Draft draft;
  std::vector<Region> regions;
  std::vector<std::shared_ptr<const Site>> sites;  ///< by the steps' origins
  /// The regions that the host has read, and where.
  std::vector<std::pair<uint32_t, std::shared_ptr<const Site>>> reads;
  std::vector<uint32_t> inputs, outputs;  ///< regions
};

/// Two calls in a row, each from the tensors' present values. Then it undoes them.
std::array<Snapshot, 2> take_snapshots(const std::function<std::vector<Tensor>(Inputs)>& f,
                                       const Inputs& examples);

}  // namespace spool::detail::c
