#include <spool/io/detail/json_file.h>
#include <spool/models/text/detail/folder.h>
#include <spool/models/text/text_file.h>

#include <sstream>

namespace spool::detail {
namespace {

using Json = nlohmann::json;

// BERT's tokenizer, from a token on each line.
Json from_token_list(const std::filesystem::path& folder, const JsonValue& settings) {
  constexpr int64_t most_bytes = 16 << 20;
  const InputFile file("Tokenizer", folder / "vocab.txt");
  if (file.remaining() > most_bytes)
    file.refuse("it has {} bytes, and the limit is {}", file.remaining(), most_bytes);
  const std::string kind = settings["tokenizer_class"].text("BertTokenizer");
  if (!kind.starts_with("BertTokenizer") && !kind.starts_with("DistilBertTokenizer"))
    settings["tokenizer_class"].refuse_as_not_built();
  settings["do_basic_tokenize"].expect(true);
  if (!settings["never_split"].list().empty()) settings["never_split"].refuse_as_not_built();

  Json ids = Json::object(), added = Json::array();
  std::istringstream lines(models::read_text(folder / "vocab.txt"));
  int64_t count = 0;
  for (std::string line; std::getline(lines, line);) ids[line] = count++;

  const auto add = [&](Json token) {
    const auto is_same = [&](const Json& other) { return other["content"] == token["content"]; };
    if (std::ranges::none_of(added, is_same)) added.push_back(std::move(token));
  };
  const JsonValue listed = settings["added_tokens_decoder"],
                  older = JsonFile::if_there("Tokenizer", folder / "added_tokens.json");
  constexpr size_t most_added = 10000;
  if (listed.keys().size() + older.keys().size() > most_added)
    file.refuse("its folder adds more than {} tokens", most_added);
  for (const std::string& id : listed.keys()) {
    listed[id]["content"].text();
    Json token = json_of(listed[id]);
    token["id"] = Json::parse(id, nullptr, false);
    add(token);
  }
  const JsonValue names = JsonFile::if_there("Tokenizer", folder / "special_tokens_map.json");
  const auto special = [&](const JsonValue& name, const std::string& usual) {
    const std::string token = json_of(name).is_object() ? name["content"].text() : name.text(usual);
    const Json id = ids.value(token, json_of(older[token]));
    if (!id.is_null()) add({{"content", token}, {"id", id}, {"special", true}});
    return Json::array({token, id});
  };
  const auto named = [&](const char* key, const std::string& usual, bool is_needed = true) {
    Json token = special(settings[key] ? settings[key] : names[key], usual);
    if (is_needed && token[1].is_null()) file.refuse("it lacks the token {}", token[0].dump());
    return token;
  };
  const Json unknown = named("unk_token", "[UNK]"), first = named("cls_token", "[CLS]"),
             gap = named("sep_token", "[SEP]");
  named("pad_token", "[PAD]", false);
  named("mask_token", "[MASK]", false);
  for (const JsonValue& name : names["additional_special_tokens"].list()) special(name, "");
  for (const std::string& token : older.keys())
    add({{"content", token}, {"id", json_of(older[token])}});

  return {{"added_tokens", added},
          {"normalizer", {{"type", "BertNormalizer"}}},
          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
          {"model", {{"type", "WordPiece"}, {"unk_token", unknown[0]}, {"vocab", std::move(ids)}}},
          {"post_processor", {{"type", "BertProcessing"}, {"cls", first}, {"sep", gap}}},
          {"decoder", {{"type", "WordPiece"}}}};
}

}  // namespace

JsonValue describe_tokenizer(const std::filesystem::path& folder, const JsonValue& settings,
                             bool prefers_list) {
  const bool is_listed = prefers_list || !exists(folder / "tokenizer.json");
  const std::filesystem::path path = folder / (is_listed ? "vocab.txt" : "tokenizer.json");
  if (!prefers_list && !exists(path))
    throw FileError("Tokenizer: {:?} has no tokenizer.json and no vocab.txt", folder.string());
  InputFile file("Tokenizer", path);
  Json all = is_listed ? from_token_list(folder, settings) : read_json_object(file);
  const auto follow = [&](const char* part, const char* type, const char* key,
                          const char* setting) {
    if (settings[setting] && all[part].is_object() && all[part]["type"] == type)
      all[part][key] = settings[setting].flag();
  };
  follow("normalizer", "BertNormalizer", "lowercase", "do_lower_case");
  follow("normalizer", "BertNormalizer", "strip_accents", "strip_accents");
  follow("normalizer", "BertNormalizer", "handle_chinese_chars", "tokenize_chinese_chars");
  follow("pre_tokenizer", "ByteLevel", "add_prefix_space", "add_prefix_space");
  return JsonFile::holding("Tokenizer", path, std::move(all));
}

}  // namespace spool::detail
