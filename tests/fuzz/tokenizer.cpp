#include <spool/models/text/tokenizer.h>

#include "reader.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  return fuzz_reader(bytes, size, [](const std::string& path) {
    const auto tokenizer = spool::models::Tokenizer::load(path);
    try {
      tokenizer.decode(tokenizer.encode(" ab<s> É́a, 12 ba\n世"));
    } catch (const spool::ValueError&) {  // NOLINT(bugprone-empty-catch): a pattern past its limits
    } catch (
        const spool::IndexError&) {  // NOLINT(bugprone-empty-catch): a template's id with no token
    }
  });
}
