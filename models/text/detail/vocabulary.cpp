#include <spool/io/detail/unicode.h>
#include <spool/models/text/detail/vocabulary.h>

#include <algorithm>
#include <queue>

namespace spool::detail {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

}  // namespace

Vocabulary::Vocabulary(const JsonValue& model) {
  // Old files have no type.
  const std::string type = model["type"].text(model["merges"] ? "BPE" : "WordPiece");
  if (type != "BPE" && type != "WordPiece") model["type"].refuse_as_not_built();
  is_bpe_ = type == "BPE";

  const JsonValue vocabulary = model["vocab"];
  if (!vocabulary) vocabulary.refuse("is missing");
  for (std::string& token : vocabulary.keys()) {
    const int64_t id = vocabulary[token].integer({}, 0);
    longest_token_ = std::max(longest_token_, token.size());
    const auto [entry, is_new] = tokens_.emplace(id, std::move(token));
    if (!is_new) vocabulary.refuse(fmt::format("has two tokens with the id {}", id));
    ids_.emplace(entry->second, id);
  }
  if (model["unk_token"] || !is_bpe_)
    unknown_ = id_of(model["unk_token"], model["unk_token"].text());

  if (!is_bpe_) {
    prefix_ = model["continuing_subword_prefix"].text("##");
    most_characters_ = model["max_input_chars_per_word"].integer(100, 0);
    return;
  }
  model["dropout"].expect(0);
  model["continuing_subword_prefix"].expect("");
  model["end_of_word_suffix"].expect("");
  model["byte_fallback"].expect(false);
  fuses_unknown_ = model["fuse_unk"].flag(false);
  keeps_known_words_ = model["ignore_merges"].flag(false);
  read_merges(model["merges"]);
}

std::optional<int64_t> Vocabulary::find(std::string_view token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

int64_t Vocabulary::id_of(const JsonValue& place, std::string_view token) const {
  const std::optional<int64_t> id = find(token);
  if (!id) place.refuse(fmt::format("needs the token {:?}, which the vocabulary lacks", token));
  return *id;
}

// Each is "left right", or a list of the two.
void Vocabulary::read_merges(const JsonValue& merges) {
  for (int64_t rank = 0; const JsonValue& merge : merges.list()) {
    std::vector<std::string> pair;
    if (json_of(merge).is_string()) {
      const std::string both = merge.text();
      if (const size_t gap = both.find(' '); gap != std::string::npos)
        pair = {both.substr(0, gap), both.substr(gap + 1)};
    } else {
      for (const JsonValue& side : merge.list()) pair.push_back(side.text());
    }
    if (pair.size() != 2) merge.refuse("must be two tokens");
    merges_[id_of(merge, pair[0]) << 32 | id_of(merge, pair[1])] = {
        rank++, id_of(merge, pair[0] + pair[1])};
  }
}

const Vocabulary::Merge* Vocabulary::merge_of(int64_t left, int64_t right) const {
  const auto found = merges_.find(left << 32 | right);
  return found == merges_.end() ? nullptr : &found->second;
}

void Vocabulary::encode(std::string_view word, std::vector<int64_t>& ids) const {
  if (!is_bpe_) return take_longest_pieces(word, ids);
  if (const auto whole = keeps_known_words_ ? find(word) : std::nullopt)
    return ids.push_back(*whole);
  merge_pairs(word, ids);
}

// The symbols are a linked list, and a queue has the pairs by rank and then from the left.
void Vocabulary::merge_pairs(std::string_view word, std::vector<int64_t>& ids) const {
  constexpr int64_t gone = -1;
  struct Symbol {
    int64_t id, previous, next;
  };
  std::vector<Symbol> symbols;
  for (bool was_unknown = false; !word.empty();) {
    const std::string_view rest = word;
    take_character(word);
    const std::optional<int64_t> id = find(rest.substr(0, rest.size() - word.size()));
    if (id || (unknown_ && !(fuses_unknown_ && was_unknown)))
      symbols.push_back({id ? *id : *unknown_, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
    was_unknown = !id;
  }

  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || symbols[left].id == gone || symbols[left].next == std::ssize(symbols))
      return nullptr;
    return merge_of(symbols[left].id, symbols[symbols[left].next].id);
  };
  using Candidate = std::pair<int64_t, int64_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto offer = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left);
  };
  for (int64_t i = 0; i < std::ssize(symbols); ++i) offer(i);
  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(left);
    if (!merge || merge->rank != rank) continue;
    Symbol& right = symbols[symbols[left].next];
    symbols[left].id = merge->id;
    symbols[left].next = right.next;
    right.id = gone;
    if (right.next < std::ssize(symbols)) symbols[right.next].previous = left;
    offer(symbols[left].previous);
    offer(left);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id != gone) ids.push_back(symbol.id);
  }
}

void Vocabulary::take_longest_pieces(std::string_view word, std::vector<int64_t>& ids) const {
  if (std::ranges::count_if(word, starts_character) > most_characters_)
    return ids.push_back(*unknown_);
  const size_t before = ids.size();
  for (std::string_view prefix; !word.empty(); prefix = prefix_) {
    std::string piece = std::string(prefix).append(word.substr(0, longest_token_));
    std::optional<int64_t> id;
    while (piece.size() > prefix.size() && !(id = find(piece))) piece.pop_back();
    if (!id) {
      ids.resize(before);
      return ids.push_back(*unknown_);
    }
    ids.push_back(*id);
    word.remove_prefix(piece.size() - prefix.size());
  }
}

}  // namespace spool::detail
