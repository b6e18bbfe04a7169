#include <spool/io/detail/unicode.h>

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace spool::detail {
namespace {

const uint8_t* utf8_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

int combining_class(int32_t character) { return utf8proc_get_property(character)->combining_class; }

// Whether more bytes could make one character of it.
bool is_start(std::string_view part) {
  return valid_length(part) == 0 &&
         std::ranges::any_of(std::array{"\x80\x80\x80", "\xA0\x80\x80"}, [&](const char* rest) {
           return valid_length(std::string(part) + rest) > part.size();
         });
}

}  // namespace

size_t valid_length(std::string_view bytes) {
  size_t length = 0;
  for (int32_t character = 0; length < bytes.size();) {
    const auto size =
        utf8proc_iterate(utf8_of(bytes) + length, std::ssize(bytes) - length, &character);
    if (size <= 0) break;
    length += size;
  }
  return length;
}

bool ends_inside_character(std::string_view bytes) {
  for (size_t length = 1; length <= std::min<size_t>(3, bytes.size()); ++length) {
    if (is_start(bytes.substr(bytes.size() - length))) return true;
  }
  return false;
}

std::string made_valid(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_length(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    size_t broken = 1;
    while (broken < bytes.size() && is_start(bytes.substr(0, broken + 1))) ++broken;
    bytes.remove_prefix(broken);
    text += "\uFFFD";
  }
}

char32_t take_character(std::string_view& text) {
  int32_t character = 0;
  text.remove_prefix(utf8proc_iterate(utf8_of(text), std::ssize(text), &character));
  return character;
}

void append_character(std::string& text, char32_t character) {
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(character, bytes.data()));
}

// utf8proc's own ordering of the marks takes quadratic time, so they are sorted here.
std::string normalized(std::string_view text, std::string_view form) {
  const int kind = UTF8PROC_STABLE | (form.size() == 4 ? UTF8PROC_COMPAT : 0);
  std::vector<int32_t> all;
  while (!text.empty()) {
    std::array<int32_t, 32> parts{};
    const auto count =
        utf8proc_decompose_char(take_character(text), parts.data(), parts.size(),
                                static_cast<utf8proc_option_t>(kind | UTF8PROC_DECOMPOSE), nullptr);
    all.insert(all.end(), parts.begin(), parts.begin() + count);
  }
  for (auto marks = all.begin();
       (marks = std::find_if(marks, all.end(), combining_class)) != all.end();) {
    const auto end = std::find_if_not(marks, all.end(), combining_class);
    std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end;
  }
  if (form.ends_with('C')) {
    all.resize(utf8proc_normalize_utf32(all.data(), std::ssize(all),
                                        static_cast<utf8proc_option_t>(kind | UTF8PROC_COMPOSE)));
  }
  std::string result;
  for (const int32_t character : all) append_character(result, character);
  return result;
}

std::string lowercased(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const char32_t character = take_character(text);
    append_character(result, utf8proc_tolower(character));
    if (character == U'\u0130') result += "\u0307";  // the one capital that becomes two
  }
  return result;
}

}  // namespace spool::detail
