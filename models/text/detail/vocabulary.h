#pragma once

#include <spool/models/detail/json.h>

#include <unordered_map>

namespace spool::detail {

/// The "model" of tokenizer.json: its tokens, and how BPE or WordPiece cuts a word into them.
class Vocabulary : Pinned {
 public:
  explicit Vocabulary(const JsonValue& model);
  ~Vocabulary() = default;

  void encode(std::string_view word, std::vector<int64_t>& ids) const;

  std::optional<int64_t> find(std::string_view token) const;
  /// By id. They may leave gaps.
  const std::unordered_map<int64_t, std::string>& tokens() const { return tokens_; }

 private:
  struct Merge {
    int64_t rank, id;
  };

  int64_t id_of(const JsonValue& place, std::string_view token) const;
  void read_merges(const JsonValue& merges);
  const Merge* merge_of(int64_t left, int64_t right) const;
  void merge_pairs(std::string_view word, std::vector<int64_t>& ids) const;
  void take_longest_pieces(std::string_view word, std::vector<int64_t>& ids) const;

  std::unordered_map<int64_t, std::string> tokens_;
  std::unordered_map<std::string_view, int64_t> ids_;
  std::optional<int64_t> unknown_;
  bool is_bpe_;

  std::unordered_map<int64_t, Merge> merges_;  ///< by both ids
  bool fuses_unknown_ = false, keeps_known_words_ = false;

  std::string prefix_;  ///< of WordPiece's pieces after a word's first
  int64_t most_characters_ = 0;
  size_t longest_token_ = 0;
};

}  // namespace spool::detail
