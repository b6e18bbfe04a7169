#pragma once

// All text here is valid UTF-8, but for what the first three are given.

#include <spool/core/base/function_ref.h>

#include <memory>
#include <string>
#include <string_view>

namespace spool::detail {

/// The count of bytes at the start that are whole characters.
size_t valid_length(std::string_view bytes);
bool ends_inside_character(std::string_view bytes);
/// With U+FFFD for each broken character.
std::string made_valid(std::string_view bytes);

/// Removes the first character from the text, and returns it.
char32_t take_character(std::string_view& text);
void append_character(std::string& text, char32_t character);

/// "NFC", "NFD", "NFKC" or "NFKD".
std::string normalized(std::string_view text, std::string_view form);
std::string lowercased(std::string_view text);

/// For the inside of a pattern's brackets.
inline constexpr std::string_view word_characters =
    R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D})";

/// A regular expression, in which \s is Unicode's White_Space. Threads may share one.
class Pattern {
 public:
  /// Throws a ValueError for one that is malformed.
  explicit Pattern(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// Visits the matches and the gaps between them, in order. None is empty.
  void split(std::string_view text, FunctionRef<void(std::string_view, bool matches)> visit) const;
  std::string replaced(std::string_view text, std::string_view replacement) const;
  bool is_found_in(std::string_view text) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace spool::detail
