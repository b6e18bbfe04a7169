#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace spool::detail::csv {

/// Finds numbers by their texts, which `text_of(number)` gives. It keeps no text itself, so a
/// million labels take a quarter of an unordered_map's memory.
template <class TextOf>
struct TextIndex {
  /// The number that the text has; or else `fresh`, which it keeps if it `adds`.
  size_t find(std::string_view text, size_t fresh, bool adds = true) {
    const uint32_t hash = std::hash<std::string_view>()(text) | 1U << 31;
    Slot& slot = probe(hash, [&](size_t number) { return text_of(number) == text; });
    if (slot.first != 0 || !adds) return slot.first != 0 ? slot.second : fresh;
    slot = {hash, fresh};
    if (3 * ++count < 2 * slots.size()) return fresh;
    for (const Slot& old : std::exchange(slots, std::vector<Slot>(2 * slots.size()))) {
      if (old.first != 0) probe(old.first, [](size_t /*number*/) { return false; }) = old;
    }
    return fresh;
  }

  using Slot = std::pair<uint32_t, uint32_t>;  ///< a hash or 0, and a number
  Slot& probe(uint32_t hash, const auto& matches) {
    for (size_t i = hash;; ++i) {
      Slot& slot = slots[i & (slots.size() - 1)];
      if (slot.first == 0 || (slot.first == hash && matches(slot.second))) return slot;
    }
  }

  TextOf text_of;
  std::vector<Slot> slots = std::vector<Slot>(2);
  size_t count = 0;
};

}  // namespace spool::detail::csv
