#pragma once

#include <spool/core/parallel.h>
#include <spool/core/system/memory.h>

#include <map>
#include <utility>
#include <vector>

namespace spool::detail {

/// Hands out offsets into a block of memory. The latest that came back goes first, being cached.
class OffsetAllocator {
 public:
  int64_t take(int64_t bytes) {
    std::vector<int64_t>& free = free_[rounded(bytes)];
    if (free.empty()) return std::exchange(bytes_, bytes_ + rounded(bytes));
    const int64_t offset = free.back();
    free.pop_back();
    return offset;
  }
  bool has_room(int64_t bytes, int64_t limit) {
    return bytes_ + bytes <= limit || !free_[rounded(bytes)].empty();
  }
  void give_back(int64_t offset, int64_t bytes) { free_[rounded(bytes)].push_back(offset); }
  int64_t bytes() const { return bytes_; }

 private:
  static int64_t rounded(int64_t bytes) {
    return divide_up(bytes, block_alignment) * int64_t{block_alignment};
  }

  std::map<int64_t, std::vector<int64_t>> free_;
  int64_t bytes_ = 0;
};

}  // namespace spool::detail
