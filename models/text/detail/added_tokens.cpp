#include <spool/models/text/detail/added_tokens.h>
#include <spool/models/text/detail/pattern.h>

#include <fmt/format.h>

namespace spool::detail {
namespace {

std::string_view first_character(std::string_view text) {
  std::string_view rest = text;
  if (!rest.empty()) take_character(rest);
  return text.substr(0, text.size() - rest.size());
}

std::string_view last_character(std::string_view text) {
  size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return text.substr(start);
}

bool is_space(std::string_view character) {
  static const Pattern space(R"(\s)");
  return space.is_found_in(character);
}

bool is_in_word(std::string_view character) {
  static const Pattern word(fmt::format("[{}]", word_characters));
  return word.is_found_in(character);
}

}  // namespace

void AddedTokens::add(const std::string& content, Token token) {
  if (content.empty()) return;
  tokens_.emplace(content, token);
  lengths_.insert(content.size());
  first_bytes_.set(static_cast<uint8_t>(content[0]));
}

const std::pair<const std::string, AddedTokens::Token>* AddedTokens::longest_at(
    std::string_view text, bool is_plain) const {
  if (!first_bytes_[static_cast<uint8_t>(text[0])]) return nullptr;
  for (const size_t length : lengths_) {
    if (const auto found = tokens_.find(text.substr(0, length));
        found != tokens_.end() && !(is_plain && found->second.is_special))
      return &*found;
  }
  return nullptr;
}

void AddedTokens::split(std::string_view text, bool is_plain, std::vector<int64_t>& ids,
                        FunctionRef<void(std::string_view)> between) const {
  size_t done = 0;
  for (size_t place = 0; place < text.size();) {
    const auto* found = longest_at(text.substr(place), is_plain);
    const size_t start = std::exchange(place, place + (found ? found->first.size() : 1));
    if (!found) continue;
    const Token& token = found->second;
    if (token.single_word && (is_in_word(last_character(text.substr(0, start))) ||
                              is_in_word(first_character(text.substr(place)))))
      continue;

    std::string_view before = text.substr(done, start - std::min(done, start));
    while (token.strips_left && is_space(last_character(before)))
      before.remove_suffix(last_character(before).size());
    if (!before.empty()) between(before);
    ids.push_back(token.id);
    done = std::max(done, place);
    while (token.strips_right && is_space(first_character(text.substr(done))))
      done += first_character(text.substr(done)).size();
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace spool::detail
