#pragma once

#include <spool/spool.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace example {

/// Where Debian's package puts its sayings.
inline constexpr const char* fortunes_folder = "/usr/share/games/fortunes";

/// A file's bytes, or those of a folder's files that have no extension, in the order of their
/// names.
inline std::string read_text(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) {
    std::set<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (entry.is_regular_file() && !entry.path().has_extension()) files.insert(entry.path());
    }
    std::string text;
    for (const auto& file : files) text += read_text(file);
    return text;
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw spool::FileError(
        "cannot read {:?}.\nOn Debian or Ubuntu, run: sudo apt-get install fortunes\n"
        "Or pass any text file with --data.",
        path.string());
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Text {
  spool::Tensor train, held_out;  ///< bytes, as int64
};

/// Cuts a text into pages of at least `window` bytes, and holds out every tenth.
inline Text load_text(const std::string& path, size_t window) {
  const std::string text = read_text(path);
  if (text.size() < 10 * window) {
    throw spool::FileError("{:?} is too short: it has {} bytes of text, and training needs {}",
                           path, text.size(), 10 * window);
  }
  const size_t page = std::clamp<size_t>(text.size() / 100, window, 64 * window);
  std::array<std::vector<int64_t>, 2> parts;
  for (size_t i = 0; i < text.size(); ++i)
    parts[i / page % 10 == 9 ? 1 : 0].push_back(static_cast<unsigned char>(text[i]));
  return {spool::from_vector(parts[0]), spool::from_vector(parts[1])};
}

/// The text with escapes, such as \x1b, for control characters and for bytes that are not UTF-8.
inline std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    // fmt would escape these four too, but they are harmless.
    const size_t end = std::min(text.find_first_of("\n\t\"\\"), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(0, end));
    result.append(quoted, 1, quoted.size() - 2).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

}  // namespace example
