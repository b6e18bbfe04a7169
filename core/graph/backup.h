#pragma once

#include <spool/core/detail/pointer_map.h>
#include <spool/core/kernels/instruction.h>

#include <optional>
#include <vector>

namespace spool::detail::graph {

/// What a call has overwritten in the storages that were there before it, until it has succeeded.
/// Borrowed memory is left out, since its owner may have freed it by then.
class Backup {
 public:
  /// The storages of this era and of later ones are the call's own.
  void begin(uint32_t era) { era_ = era; }
  bool is_own(const Storage& storage) const { return storage.era >= era_; }
  /// Whether it has kept some of the storage.
  bool has(const Storage& storage) const { return kept_bytes_.find(&storage) != nullptr; }

  /// Comes before an instruction writes to `output`. `indices` are its first input.
  void keep(const kernels::Instruction& instruction, const Array* indices, const Array& output);
  void restore();
  void clear();

 private:
  struct Part {
    Array window, old;
    std::optional<Array> indices;
    int axis;
  };

  uint32_t era_ = 0;
  std::vector<Part> parts_;
  PointerMap<size_t> kept_bytes_;
};

}  // namespace spool::detail::graph
