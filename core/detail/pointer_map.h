#pragma once

#include <spool/core/small_vector.h>

#include <cstdint>

namespace spool::detail {

/// A table by address that is emptied in no time, and keeps its memory for the next use.
template <class T>
class PointerMap {
 public:
  const T* find(const void* key) const {
    if (size_ == 0) return nullptr;
    const Cell& cell = cells_[place_of(key)];
    return cell.round == round_ ? &cell.value : nullptr;
  }

  T& find_or_add(const void* key, T value) {
    if (2 * size_ >= cells_.size()) grow();
    Cell& cell = cells_[place_of(key)];
    if (cell.round != round_) cell = {key, round_, value}, ++size_;
    return cell.value;
  }

  void clear() {
    size_ = 0;
    ++round_;
  }

 private:
  struct Cell {
    const void* key;
    uint64_t round;
    T value;
  };

  using Cells = SmallVector<Cell, 1>;

  size_t place_of(const void* key) const {
    const size_t mask = cells_.size() - 1;
    size_t place = (reinterpret_cast<uintptr_t>(key) * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (cells_[place].round == round_ && cells_[place].key != key) place = (place + 1) & mask;
    return place;
  }

  [[gnu::noinline]] void grow() {
    const Cells old = std::exchange(cells_, Cells(cells_.empty() ? 64 : 4 * cells_.size()));
    for (const Cell& cell : old) {
      if (cell.round == round_) cells_[place_of(cell.key)] = cell;
    }
  }

  Cells cells_;
  size_t size_ = 0;
  uint64_t round_ = 1;
};

}  // namespace spool::detail
