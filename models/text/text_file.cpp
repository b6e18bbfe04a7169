#include <spool/io/detail/input_file.h>
#include <spool/models/text/detail/pattern.h>
#include <spool/models/text/text_file.h>

#include <algorithm>

namespace spool::models {

std::string read_text(const std::filesystem::path& path) try {
  detail::InputFile file("read_text", path);
  const std::string text = file.read_rest();
  const size_t valid = std::min(detail::valid_length(text), text.find('\0'));
  if (valid < text.size()) {
    file.refuse(
        "line {} has the byte {:#04x}, so this is not UTF-8 text. If it is UTF-16 or Latin-1, save "
        "it as UTF-8.",
        1 + std::ranges::count(text.substr(0, valid), '\n'), static_cast<uint8_t>(text[valid]));
  }
  return detail::Pattern(R"(\r\n?)")
      .replaced(detail::Pattern(R"(\A\x{FEFF}+)").replaced(text, ""), "\n");
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("reading a text");
}

}  // namespace spool::models
