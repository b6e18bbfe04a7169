#pragma once

// What writes overwrite, from which saved values are put together again.

#include <spool/core/array.h>

#include <optional>
#include <unordered_map>

namespace spool::detail {

/// The elements that a write changes: all of a window, or its slices at a list of indices.
struct Places {
  Array window;
  std::optional<Array> indices = {};
  int axis = 0;

  /// The indices, with one for each element that is written.
  Array grid() const;
};

/// Comes before a write. If it `keeps` them, the old values stay for whatever has saved them.
void begin_edit(const Places& places, bool keeps);

/// Copies of storages as they once were, which a backward pass winds further back as it goes.
struct Rewinds {
  struct Copy {
    Array whole;
    uint64_t version;
  };
  std::unordered_map<uint32_t, Copy> by_mark;
};

}  // namespace spool::detail
