#include <spool/core/base/names.h>

#include <fmt/format.h>

#include <algorithm>

namespace spool::detail {
namespace {

std::string folded(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (letter != '_')
      result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return result;
}

// The fewest insertions, deletions, changes and swaps of neighbours that turn a into b.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                       cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        best = std::min(best, cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

bool same_name(std::string_view a, std::string_view b) { return folded(a) == folded(b); }

std::string suggest(std::string_view typed, std::vector<std::string> names) {
  constexpr size_t most = 3;
  constexpr size_t longest = 64;
  const std::string word = folded(typed.substr(0, longest));
  std::vector<std::pair<size_t, std::string>> ranked;
  for (std::string& name : names) {
    const std::string other = folded(name.substr(0, longest));
    const bool shares_start = std::min(word.size(), other.size()) > 2 &&
                              (other.starts_with(word) || word.starts_with(other));
    ranked.emplace_back(std::min(edit_distance(word, other), shares_start ? 2 : longest),
                        std::move(name));
  }
  if (ranked.empty()) return "";
  std::ranges::sort(ranked);
  ranked.erase(std::ranges::unique(ranked).begin(), ranked.end());

  std::string text = fmt::format(" Did you mean {:?}", ranked[0].second);
  for (size_t i = 1; i < std::min(most, ranked.size()) && ranked[i].first <= ranked[0].first + 1;
       ++i) {
    text += fmt::format(" or {:?}", ranked[i].second);
  }
  return text + "?";
}

}  // namespace spool::detail
