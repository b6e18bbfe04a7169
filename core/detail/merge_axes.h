#pragma once

#include <cstddef>

namespace spool::detail {

/// Shortens a list of axes (each with a `size`) without changing the walk that it describes: axes
/// of size 1 go, and an axis absorbs the one outside it where `continues(outer, inner)`.
void merge_axes(auto& axes, const auto& continues) {
  size_t count = 0;
  for (auto axis : axes) {
    if (axis.size == 1) continue;
    if (count > 0 && continues(axes[count - 1], axis)) axis.size *= axes[--count].size;
    axes[count++] = axis;
  }
  axes.resize(count);
}

}  // namespace spool::detail
