#include <spool/core/system/detail/code_memory.h>

#include <sys/mman.h>

#include <cstring>

namespace spool::detail {

CodeMemory::CodeMemory(std::span<const uint8_t> code) : bytes_(code.size()) {
  if (code.empty()) return;
  void* pages = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return;
  std::memcpy(pages, code.data(), bytes_);
  mprotect(pages, bytes_, PROT_READ | PROT_EXEC) == 0 ? void(start_ = pages)
                                                      : void(munmap(pages, bytes_));
}

CodeMemory::~CodeMemory() {
  if (start_) munmap(start_, bytes_);
}

}  // namespace spool::detail
