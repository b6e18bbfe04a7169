#pragma once

#include <spool/models/language_model.h>

namespace spool::detail {

/// The best text of up to `most` new tokens that a beam search finds, by the rules of transformers.
std::vector<int64_t> search_beams(models::LanguageModel& model, std::span<const int64_t> prompt,
                                  int64_t most, const models::GenerateOptions& options);

}  // namespace spool::detail
