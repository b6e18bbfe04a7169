#include <spool/models/detail/token_rules.h>
#include <spool/ops/ops.h>

#include <limits>

namespace spool::detail {
namespace {

std::vector<int64_t> ids_in(const JsonValue& value) {
  std::vector<int64_t> ids;
  for (const JsonValue& id : json_of(value).is_number() ? std::vector{value} : value.list())
    ids.push_back(id.integer({}, 0));
  return ids;
}

// Boolean [vocabulary]. An id that the model lacks picks nothing.
Tensor among(const std::vector<int64_t>& ids, int64_t vocabulary) {
  std::vector<uint8_t> is_picked(vocabulary);
  for (const int64_t id : ids) {
    if (id >= 0 && id < vocabulary) is_picked[id] = 1;
  }
  return from_vector(is_picked) > 0;
}

}  // namespace

void read_generation(const JsonValue& settings, models::LanguageModel& model) {
  if (settings["eos_token_id"]) model.end_tokens = ids_in(settings["eos_token_id"]);

  models::GenerateOptions& usual = model.usual_options;
  const bool samples = settings["do_sample"].flag(false);
  const models::GenerateOptions drawn = {.temperature = settings["temperature"].number(1),
                                         .top_k = settings["top_k"].integer(50, 0),
                                         .top_p = settings["top_p"].number(1)};
  if (samples) usual = drawn;
  usual.max_tokens = settings["max_new_tokens"].integer(usual.max_tokens, 0);
  usual.beams = settings["num_beams"].integer(1);
  usual.length_penalty = settings["length_penalty"].number(1);
  if (usual.beams > 1) {
    settings["do_sample"].expect(false);
    settings["renormalize_logits"].expect(false);
    usual.early_stopping = settings["early_stopping"].flag(false);
  }

  models::TokenRules& rules = model.rules;
  rules.repetition_penalty = settings["repetition_penalty"].number(1);
  rules.no_repeat_ngram_size = settings["no_repeat_ngram_size"].integer(0, 0);
  rules.min_length = settings["min_length"].integer(0, 0);
  rules.min_new_tokens = settings["min_new_tokens"].integer(0, 0);
  rules.never_first = ids_in(settings["begin_suppress_tokens"]);
  for (const int64_t id : ids_in(settings["suppress_tokens"])) rules.banned.push_back({id});
  for (const JsonValue& words : settings["bad_words_ids"].list())
    rules.banned.push_back(ids_in(words));

  for (const char* key :
       {"num_beam_groups", "num_return_sequences", "typical_p", "encoder_repetition_penalty"})
    settings[key].expect(1);
  for (const char* key : {"diversity_penalty", "encoder_no_repeat_ngram_size", "min_p",
                          "epsilon_cutoff", "eta_cutoff"})
    settings[key].expect(0);
  for (const char* key :
       {"forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty"})
    settings[key].expect(nullptr);
}

Tensor apply_token_rules(const models::LanguageModel& model, Tensor logits,
                         std::span<const int64_t> ids, int64_t made) {
  const models::TokenRules& rules = model.rules;
  if (const double penalty = rules.repetition_penalty; penalty != 1) {
    if (!(penalty > 0))
      throw ValueError("generate: repetition_penalty is {}, not above 0", penalty);
    logits = where(among({ids.begin(), ids.end()}, logits.size(-1)),
                   where(logits < 0, logits * penalty, logits / penalty), logits);
  }

  std::vector<int64_t> banned = made == 0 ? rules.never_first : std::vector<int64_t>();
  if (std::ssize(ids) < rules.min_length || made < rules.min_new_tokens)
    banned.insert(banned.end(), model.end_tokens.begin(), model.end_tokens.end());
  const auto ban_completion = [&](std::span<const int64_t> words) {
    if (!words.empty() && words.size() <= ids.size() + 1 &&
        std::ranges::equal(words.first(words.size() - 1), ids.last(words.size() - 1)))
      banned.push_back(words.back());
  };
  for (const std::vector<int64_t>& words : rules.banned) ban_completion(words);
  for (int64_t i = 0, n = rules.no_repeat_ngram_size; n > 0 && i + n <= std::ssize(ids); ++i)
    ban_completion(ids.subspan(i, n));
  if (banned.empty()) return logits;
  return where(among(banned, logits.size(-1)), -std::numeric_limits<double>::infinity(), logits);
}

}  // namespace spool::detail
