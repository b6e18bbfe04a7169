#include <spool/io/npy.h>

#include "reader.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  return fuzz_reader(
      bytes, size, [](const std::string& path) { spool::load_npz(path, {.max_bytes = 1 << 24}); });
}
