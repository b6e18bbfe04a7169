#pragma once

namespace spool::detail {

/// A base for what is neither copied nor moved, such as a guard.
struct Pinned {
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
};

}  // namespace spool::detail
