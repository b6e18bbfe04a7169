#include <spool/io/safetensors.h>

#include "reader.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  return fuzz_reader(bytes, size, [](const std::string& path) { spool::load_safetensors(path); });
}
