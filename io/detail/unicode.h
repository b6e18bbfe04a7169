#pragma once

// All text here is valid UTF-8, but for what the first three are given.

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

}  // namespace spool::detail
