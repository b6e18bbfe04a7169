#pragma once

#include <spool/core/base/function_ref.h>

#include <bitset>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace spool::detail {

/// Tokens that are found in a text as they stand, before it is cut into words.
class AddedTokens {
 public:
  struct Token {
    int64_t id;
    bool single_word;                ///< it counts only where no word touches it
    bool strips_left, strips_right;  ///< it takes in the space beside it
    bool is_special;
  };

  void add(const std::string& content, Token token);

  /// Appends the id of each, the leftmost and then the longest first, and has `between` deal with
  /// the text between them, which is never empty. In plain text, special ones are not looked for.
  void split(std::string_view text, bool is_plain, std::vector<int64_t>& ids,
             FunctionRef<void(std::string_view)> between) const;

 private:
  const std::pair<const std::string, Token>* longest_at(std::string_view text, bool is_plain) const;

  std::map<std::string, Token, std::less<>> tokens_;
  std::set<size_t, std::greater<>> lengths_;
  std::bitset<256> first_bytes_;
};

}  // namespace spool::detail
