#include <spool/onnx/detail/wire/wire.h>

#include "reader.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  return fuzz_reader(bytes, size,
                     [](const std::string& path) { spool::detail::onnx::read_graph(path); });
}
