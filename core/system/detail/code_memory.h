#pragma once

#include <spool/core/base/pinned.h>

#include <cstdint>
#include <span>

namespace spool::detail {

/// A copy of some machine code that can be run. It is never writable at the same time.
class CodeMemory : Pinned {
 public:
  explicit CodeMemory(std::span<const uint8_t> code);
  ~CodeMemory();

  /// Null where the system does not allow it.
  void* start() const { return start_; }

 private:
  void* start_ = nullptr;
  size_t bytes_;
};

}  // namespace spool::detail
