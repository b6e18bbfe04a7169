#pragma once

#include <spool/models/architecture/architecture.h>
#include <spool/models/detail/json.h>

namespace spool::detail {

using models::Assembly, models::head_features, models::LanguageArchitecture,
    models::TextArchitecture, models::Tokens;

struct ImageArchitecture {
  virtual ~ImageArchitecture() = default;
  /// [batch, width]
  virtual Tensor features(const Tensor& images) = 0;

  nn::Linear* head = nullptr;
};

std::shared_ptr<LanguageArchitecture> make_gpt2(Assembly& assembly);
/// And Qwen2.
std::shared_ptr<LanguageArchitecture> make_llama(Assembly& assembly);
/// And DistilBERT and RoBERTa.
std::shared_ptr<TextArchitecture> make_bert(Assembly& assembly);
std::shared_ptr<ImageArchitecture> make_resnet(Assembly& assembly);

/// The "model_type"s that are registered, and the architecture for a folder of one of them.
std::vector<std::string> encoder_types();
std::vector<std::string> language_model_types();
std::shared_ptr<TextArchitecture> make_encoder(Assembly& assembly);
std::shared_ptr<LanguageArchitecture> make_language_model(Assembly& assembly);

}  // namespace spool::detail
