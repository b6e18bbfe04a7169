#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/io/detail/unicode.h>

#include <memory>

namespace spool::detail {

/// For the inside of a pattern's brackets.
inline constexpr std::string_view word_characters =
    R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D})";

/// A regular expression of Oniguruma's, as in tokenizer.json. Threads may share one.
class Pattern {
 public:
  /// Throws a ValueError for one that is malformed.
  explicit Pattern(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// Visits the matches and the gaps between them, in order. Only a match may be empty.
  void split(std::string_view text, FunctionRef<void(std::string_view, bool matches)> visit) const;
  std::string replaced(std::string_view text, std::string_view replacement) const;
  bool is_found_in(std::string_view text) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace spool::detail
