#pragma once

#include <spool/core/small_vector.h>

#include <bit>
#include <cstdint>

namespace spool::detail {

/// A table by address that is emptied in no time. Filling it again with the same addresses, in the
/// same order, takes one comparison for each.
template <class T>
class PointerMap {
 public:
  const T* find(const void* key) const {
    if (size_ == 0) return nullptr;
    const size_t place = marks_[mark_of(key)].place;
    return place < size_ && cells_[place].key == key ? &cells_[place].value : nullptr;
  }

  T& find_or_add(const void* key, T value) {
    if (size_ < cells_.size() && cells_[size_].key == key) [[likely]]
      return cells_[size_++].value = value;
    return look_up(key, value);
  }

  void clear() { size_ = 0; }

 private:
  struct Cell {
    const void* key;
    T value;
  };
  // It counts only while that cell still has its key.
  struct Mark {
    const void* key;
    size_t place;
  };

  size_t mark_of(const void* key) const {
    const size_t mask = marks_.size() - 1;
    size_t place = (reinterpret_cast<uintptr_t>(key) * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (marks_[place].key && marks_[place].key != key) place = (place + 1) & mask;
    return place;
  }

  [[gnu::noinline]] T& look_up(const void* key, T value) {
    if (2 * marked_ >= marks_.size()) mark_anew();
    Mark& mark = marks_[mark_of(key)];
    if (!mark.key) {
      ++marked_;
    } else if (Cell& cell = cells_[mark.place]; cell.key == key) {
      if (mark.place < size_) return cell.value;
      cell.key = nullptr;
    }
    mark = {key, size_};
    if (size_ == cells_.size()) cells_.emplace_back();
    cells_[size_] = {key, value};
    return cells_[size_++].value;
  }

  void mark_anew() {
    marks_ = SmallVector<Mark, 1>(std::bit_ceil(4 * cells_.size() + 64));
    marked_ = cells_.size();
    for (size_t place = 0; place < cells_.size(); ++place) {
      if (const void* key = cells_[place].key) marks_[mark_of(key)] = {key, place};
    }
  }

  // In the order of their adding. Those past size_ are from before. No two have one key.
  SmallVector<Cell, 1> cells_;
  SmallVector<Mark, 1> marks_;
  size_t size_ = 0, marked_ = 0;
};

}  // namespace spool::detail
