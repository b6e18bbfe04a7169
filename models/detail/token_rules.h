#pragma once

#include <spool/models/detail/json.h>
#include <spool/models/language_model.h>

namespace spool::detail {

/// Reads a generation_config.json, or those settings in an older config.json.
void read_generation(const JsonValue& settings, models::LanguageModel& model);

/// The logits, [1, vocabulary], as the model's rules leave them after `ids`, of which the last
/// `made` are its own.
Tensor apply_token_rules(const models::LanguageModel& model, Tensor logits,
                         std::span<const int64_t> ids, int64_t made);

}  // namespace spool::detail
