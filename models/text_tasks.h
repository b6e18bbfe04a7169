#pragma once

#include <spool/models/pretrained.h>
#include <spool/models/text/tokenizer.h>

#include <functional>

namespace spool::models {

struct TextArchitecture;

/// An encoder with its folder's tokenizer. Texts are UTF-8, and are taken as plain text: what looks
/// like a special token is none. They are cut where the folder says. No batch is padded.
///
/// The results are on the tape, so that they can train. Otherwise call under NoGrad.
class TextTask : public Pretrained {
 public:
  /// The ids that the model sees for these texts, which forward() takes.
  Tensor encode(std::span<const std::string> texts) const;
  const Tokenizer& tokenizer() const { return tokenizer_; }
  /// The most tokens that it reads of a text or a pair.
  int64_t max_length() const { return max_length_; }

 protected:
  explicit TextTask(const std::filesystem::path& folder) : tokenizer_(Tokenizer::load(folder)) {}

  /// The folder's `own_length` comes before the tokenizer's.
  TextArchitecture& take_encoder(Assembly& assembly, std::optional<int64_t> own_length = {});
  EncodeOptions encoding() const { return {.max_length = max_length_, .plain_text = true}; }
  Device device() const;
  /// What `finish` makes of the hidden states, a few sequences at a time.
  Tensor run(const Tensor& ids, const Tensor& segments,
             const std::function<Tensor(const Tensor&)>& finish);

  std::function<std::string(const std::string&)> prepare_;  ///< each text, unless it is null

 private:
  Tokenizer tokenizer_;
  std::shared_ptr<TextArchitecture> architecture_;
  int64_t max_length_ = 0;
};

/// One vector for each text, pooled and normalized as a sentence-transformers folder says.
class TextEmbedder : public TextTask {
 public:
  /// [texts, width]
  Tensor embed(std::span<const std::string> texts) { return (*this)(encode(texts)); }
  Tensor forward(const Tensor& ids) override;

 private:
  friend TextEmbedder load_text_embedder(const std::filesystem::path& folder, ModelOptions options);
  using TextTask::TextTask;

  std::vector<std::string> pools_;
  bool normalizes_ = false;
};

/// Refuses a folder without a modules.json, and by name any module there but the encoder, its
/// pooling and a normalizing.
TextEmbedder load_text_embedder(const std::filesystem::path& folder, ModelOptions options = {});

/// Classifies texts, scores pairs, or tags tokens.
class TextClassifier : public TextTask {
 public:
  /// [texts, labels]. A model that tags tokens gives [tokens, labels], with the LoD of encode().
  Tensor logits(std::span<const std::string> texts) { return (*this)(encode(texts)); }
  /// For pairs, such as a question and a passage.
  Tensor logits(std::span<const std::string> firsts, std::span<const std::string> seconds);
  Tensor forward(const Tensor& ids) override { return classify(ids, {}); }

  const std::vector<std::string>& labels() const { return labels_; }
  /// Has the head train again, after freeze() or nn::add_lora.
  void unfreeze_head();

 private:
  friend TextClassifier load_text_classifier(const std::filesystem::path& folder,
                                             const std::vector<std::string>& labels,
                                             ModelOptions options);
  friend TextClassifier load_token_tagger(const std::filesystem::path& folder,
                                          const std::vector<std::string>& labels,
                                          ModelOptions options);
  TextClassifier(std::string_view op, const std::filesystem::path& folder,
                 std::vector<std::string> labels, ModelOptions options, bool must_tag);
  Tensor classify(const Tensor& ids, const Tensor& segments);

  std::vector<std::string> labels_;
  std::function<Tensor(const Tensor&)> head_;
  bool tags_tokens_;
};

/// With `labels`, the model gets a new head, to be trained: for tokens if the folder's own tags
/// tokens, and otherwise for texts. Without them, a folder that has no head is refused.
TextClassifier load_text_classifier(const std::filesystem::path& folder,
                                    const std::vector<std::string>& labels = {},
                                    ModelOptions options = {});
/// The same, always for tokens.
TextClassifier load_token_tagger(const std::filesystem::path& folder,
                                 const std::vector<std::string>& labels = {},
                                 ModelOptions options = {});

}  // namespace spool::models
