#pragma once

#include <spool/models/pretrained.h>

namespace spool::models {

struct TextArchitecture;

/// BERT, DistilBERT or RoBERTa. It takes ids, [rows], with a LoD or as one sequence, and gives
/// their last hidden states, [rows, width]. All tokens count as of the first segment. It refuses a
/// sequence that is longer than its context. The file's pooler and heads are kept as buffers, and
/// not used.
class TextEncoder : public Pretrained {
 public:
  Tensor forward(const Tensor& ids) override;

  /// The most tokens in a sequence.
  int64_t context() const;
  int64_t width() const;

 private:
  friend TextEncoder load_text_encoder(const std::filesystem::path& folder, ModelOptions options);
  TextEncoder() = default;
  TextArchitecture& architecture() const;

  std::shared_ptr<TextArchitecture> architecture_;
};

/// From a folder, as for load_language_model.
TextEncoder load_text_encoder(const std::filesystem::path& folder, ModelOptions options = {});

}  // namespace spool::models
