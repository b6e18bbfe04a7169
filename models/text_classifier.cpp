#include <spool/io/detail/unicode.h>
#include <spool/models/detail/architectures.h>
#include <spool/models/text_tasks.h>

namespace spool::models {
namespace {

bool is_made_for(const JsonValue& config, std::string_view task) {
  return std::ranges::any_of(config["architectures"].list(),
                             [&](const JsonValue& name) { return name.text().ends_with(task); });
}

std::vector<std::string> own_labels(const JsonValue& config) {
  constexpr int64_t most = 1 << 20;
  const JsonValue names = config["id2label"];
  const int64_t count = names ? std::ssize(names.keys()) : config["num_labels"].integer(2);
  if (count < 1 || count > most) names.refuse(fmt::format("must name 1 to {} labels", most));
  std::vector<std::string> labels;
  labels.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    labels.push_back(names ? names[std::to_string(i)].text() : fmt::format("LABEL_{}", i));
  return labels;
}

std::string config_with_head(const JsonValue& old, const std::string& architecture,
                             const std::vector<std::string>& labels) {
  nlohmann::json config = detail::json_of(old);
  for (const char* key :
       {"id2label", "label2id", "num_labels", "_num_labels", "problem_type", "finetuning_task",
        "sentence_transformers", "sbert_ce_default_activation_function"})
    config.erase(key);
  config["architectures"] = nlohmann::json::array({architecture});
  for (size_t i = 0; i < labels.size(); ++i) {
    if (detail::valid_length(labels[i]) < labels[i].size() ||
        config["label2id"].contains(labels[i]))
      throw ValueError("load_text_classifier: the label {:?} is not UTF-8, or appears twice",
                       labels[i]);
    config["id2label"][std::to_string(i)] = labels[i];
    config["label2id"][labels[i]] = i;
  }
  return config.dump();
}

}  // namespace

TextClassifier::TextClassifier(std::string_view op, const std::filesystem::path& folder,
                               std::vector<std::string> labels, ModelOptions options, bool must_tag)
    : TextTask(folder),
      labels_(std::move(labels)),
      tags_tokens_(must_tag ||
                   is_made_for(JsonValue(op, folder / "config.json"), "ForTokenClassification")) {
  Assembly assembly(op, folder, options, *this, tags_tokens_ ? "TOKEN_CLS" : "SEQ_CLS",
                    detail::encoder_types());
  const JsonValue& config = assembly.config();
  const std::string task = tags_tokens_ ? "ForTokenClassification" : "ForSequenceClassification";
  const bool is_new = !labels_.empty();
  if (is_new) assembly.begin_new_head();
  if (!is_new && config["architectures"] && !is_made_for(config, task))
    config["architectures"].refuse(
        fmt::format("names no class that ends in {}, so the model has no such head. Give labels, "
                    "and train a new one",
                    task));
  if (!is_new) labels_ = own_labels(config);
  TextArchitecture& encoder = take_encoder(assembly);
  head_ = encoder.add_classifier(assembly, std::ssize(labels_), tags_tokens_);
  assembly.finish();
  if (is_new)
    assembly.keep_file("config.json", config_with_head(config, encoder.family + task, labels_));
}

Tensor TextClassifier::classify(const Tensor& ids, const Tensor& segments) {
  return run(ids, segments, [&](const Tensor& states) {
    return head_(tags_tokens_ ? states : sequence_pool(states, Pool::first));
  });
}

Tensor TextClassifier::logits(std::span<const std::string> firsts,
                              std::span<const std::string> seconds) {
  const UseDevice here(device());
  const EncodedPairs pairs = tokenizer().encode_pairs(firsts, seconds, encoding());
  return call_with_hooks(pairs.ids,
                         [&](const Tensor& ids) { return classify(ids, pairs.segments); });
}

void TextClassifier::unfreeze_head() {
  for (const auto& [path, module] : named_modules()) {
    if (std::ranges::count(layout().head, path) > 0) module->unfreeze();
  }
}

TextClassifier load_text_classifier(const std::filesystem::path& folder,
                                    const std::vector<std::string>& labels, ModelOptions options) {
  return {"load_text_classifier", folder, labels, options, false};
}

TextClassifier load_token_tagger(const std::filesystem::path& folder,
                                 const std::vector<std::string>& labels, ModelOptions options) {
  return {"load_token_tagger", folder, labels, options, true};
}

}  // namespace spool::models
