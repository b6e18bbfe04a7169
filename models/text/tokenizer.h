#pragma once

#include <spool/autograd/tensor.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace spool::models {

struct EncodeOptions {
  bool special_tokens = true;  ///< whether the file's template adds its own, such as [CLS]
  /// Cuts the text's ids short, so that there are no more than this with the template's.
  std::optional<int64_t> max_length = {};
  /// What looks like a special token, such as <|im_end|>, stays text. It is for what users type.
  bool plain_text = false;
};

struct EncodedPairs {
  Tensor ids, segments;  ///< int64, with a LoD of one sequence for each pair
};

/// Turns text into a model's ids, and back. Copies share their tables, and threads may share one.
class Tokenizer {
 public:
  /// Reads byte-level BPE or WordPiece: from a tokenizer.json, or from a model's folder with that
  /// or a vocab.txt, and with its settings. A part that it does not know is a FileError with its
  /// name.
  static Tokenizer load(const std::filesystem::path& path);

  /// It never pads or truncates unasked, whatever the file says. Refuses text that is not UTF-8.
  std::vector<int64_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// int64 [ids], with a LoD of one sequence for each text.
  Tensor encode_batch(std::span<const std::string> texts, const EncodeOptions& options = {}) const;
  /// The same for pairs, in the file's template for them. The longer text of a pair is cut first.
  EncodedPairs encode_pairs(std::span<const std::string> firsts,
                            std::span<const std::string> seconds,
                            const EncodeOptions& options = {}) const;

  /// With the special tokens, and with U+FFFD for bytes that are no whole character. Refuses an id
  /// that has no token.
  std::string decode(std::span<const int64_t> ids) const;

  /// One more than the largest id.
  int64_t size() const;
  /// The most ids that its folder allows a text, if it says.
  std::optional<int64_t> max_length() const;
  /// The id of a token, such as "<|im_end|>", if there is one.
  std::optional<int64_t> find(std::string_view token) const;

 private:
  friend class TextStream;
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}
  const Parts& parts() const;
  std::string bytes_of(std::span<const int64_t> ids) const;

  std::shared_ptr<const Parts> parts_;
};

/// Decodes ids as they come, and holds back a character until all its bytes are there.
class TextStream {
 public:
  explicit TextStream(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  /// The text that this id completes, which may be empty.
  std::string push(int64_t id);
  /// What is still held back.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  std::vector<int64_t> ids_;  ///< those of the last piece, on which the next may depend, and since
  size_t shown_ids_ = 0;
};

}  // namespace spool::models
