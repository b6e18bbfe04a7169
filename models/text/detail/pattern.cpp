#include <spool/core/base/error.h>
#include <spool/models/text/detail/pattern.h>

#include <oniguruma.h>

#include <array>

namespace spool::detail {
namespace {

const OnigUChar* start_of(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

std::string onig_message(int status, OnigErrorInfo place = {}) {
  if (status == ONIGERR_MEMORY) refuse_for_memory("Tokenizer");
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
  return {text.begin(), text.begin() + onig_error_code_to_str(text.data(), status, &place)};
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  static OnigEncoding encoding = ONIG_ENCODING_UTF8;
  [[maybe_unused]] static const int started = onig_initialize(&encoding, 1);
  const std::string own(expression);
  OnigRegex code = nullptr;
  OnigErrorInfo place{};
  const int status = onig_new(&code, start_of(own), start_of(own) + own.size(), ONIG_OPTION_NONE,
                              encoding, ONIG_SYNTAX_DEFAULT, &place);
  if (status != ONIG_NORMAL)
    throw ValueError("is no regular expression: {}", onig_message(status, place));
  code_ = std::shared_ptr<OnigRegexType>(code, onig_free);
}

Pattern Pattern::literal(std::string_view text) {
  std::string expression;
  while (!text.empty())
    expression += fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(take_character(text)));
  return Pattern(expression);
}

void Pattern::split(std::string_view text, FunctionRef<void(std::string_view, bool)> visit) const {
  if (text.empty()) return;
  if (text.size() > INT32_MAX)
    throw ValueError("Tokenizer: the text has {} bytes, and the limit is 2 GiB", text.size());
  OnigRegion match;
  onig_region_init(&match);
  const std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> owner(
      &match, [](OnigRegion* own) { onig_region_free(own, 0); });
  const OnigUChar* const end = start_of(text) + text.size();
  size_t done = 0;
  bool has_matched = false;
  for (std::string_view rest = text;;) {
    const int status = onig_search(static_cast<OnigRegex>(code_.get()), start_of(text), end,
                                   start_of(rest), end, &match, ONIG_OPTION_NONE);
    if (status == ONIG_MISMATCH) break;
    if (status < 0)
      throw ValueError("Tokenizer: a pattern fails on this text: {}", onig_message(status));
    const size_t first = match.beg[0], last = match.end[0];
    if (has_matched && last == done) {  // an empty match does not count right after another
      if (rest.empty()) break;
      take_character(rest);
      continue;
    }
    if (first > done) visit(text.substr(done, first - done), false);
    visit(text.substr(first, last - first), true);
    rest = text.substr(done = last);
    has_matched = true;
  }
  if (done < text.size()) visit(text.substr(done), false);
}

std::string Pattern::replaced(std::string_view text, std::string_view replacement) const {
  std::string result;
  split(text,
        [&](std::string_view piece, bool matches) { result += matches ? replacement : piece; });
  return result;
}

bool Pattern::is_found_in(std::string_view text) const {
  bool found = false;
  split(text, [&](std::string_view /*piece*/, bool matches) { found |= matches; });
  return found;
}

}  // namespace spool::detail
