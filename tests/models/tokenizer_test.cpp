#include <spool/models/text/detail/pattern.h>

#include <nlohmann/json.hpp>

#include "models/recorded.h"

namespace {

template <class List>
std::vector<List> recorded_lists(const TensorMap& answers, const std::string& name) {
  const std::vector<int64_t> values = answers.at(name).to_vector<int64_t>();
  std::vector<List> lists;
  for (auto first = values.begin();
       const int64_t length : answers.at(name + ".lengths").to_vector<int64_t>()) {
    lists.emplace_back(first, first + length);
    first += length;
  }
  return lists;
}

models::Tokenizer tiny_tokenizer(const std::string& name) {
  return models::Tokenizer::load(tiny_models / name / "tokenizer.json");
}

}  // namespace

TEST_CASE("ids and decoded text equal those of the tokenizers package", "[recorded]") {
  for (const std::filesystem::path& folder : folders_with("tokens.safetensors")) {
    const auto tokenizer = models::Tokenizer::load(folder / "tokenizer.json");
    const TensorMap answers = load_safetensors(folder / "tokens.safetensors");
    const auto texts = recorded_lists<std::string>(answers, "texts");
    const auto ids = recorded_lists<std::vector<int64_t>>(answers, "ids");
    const auto decoded = recorded_lists<std::string>(answers, "decoded");
    for (size_t i = 0; i < texts.size(); ++i) {
      INFO(fmt::format("{}, line {}: {:?}", folder.filename().string(), i, texts[i]));
      CHECK(tokenizer.encode(texts[i]) == ids[i]);
      const auto some = std::span(ids[i]).subspan(std::min(i % 2, ids[i].size()));
      CHECK(tokenizer.decode(some) == decoded[i]);
      models::TextStream stream(tokenizer);
      std::string streamed;
      for (const int64_t id : some) streamed += stream.push(id);
      CHECK(streamed + stream.finish() == decoded[i]);
    }
    if (checks_published()) fmt::print("{}: {} lines\n", folder.filename().string(), texts.size());
  }
}

TEST_CASE("byte-level ids restore a text, and a stream gives whole characters at once") {
  const models::Tokenizer tokenizer = tiny_tokenizer("gpt2");
  const std::string text =
      std::string("a\0b", 3) + " \r\n<|endoftext|>Größe 😀" + std::string(100'000, 'x');
  CHECK(tokenizer.decode(tokenizer.encode(text)) == text);

  models::TextStream stream(tokenizer);
  std::vector<std::string> pieces;
  for (const int64_t id : tokenizer.encode("🦀\uFFFDꙮ")) {
    if (const std::string piece = stream.push(id); !piece.empty()) pieces.push_back(piece);
  }
  CHECK(pieces == std::vector<std::string>{"🦀", "\uFFFD", "ꙮ"});
}

TEST_CASE("a batch is ragged, and is cut short only on request") {
  const models::Tokenizer tokenizer = tiny_tokenizer("bert");
  const std::vector<std::string> texts = {"", "a b c d e f"};
  CHECK(tokenizer.encode_batch(texts).lod().lengths() == Lod::Levels{{2, 8}});
  CHECK(tokenizer.decode(tokenizer.encode(texts[1], {.max_length = 4})) == "[CLS] a b [SEP]");
  CHECK(tokenizer.encode("a", {.special_tokens = false}) == std::vector{*tokenizer.find("a")});
  CHECK(refuses<ValueError>([&] { tokenizer.encode("a", {.max_length = 1}); }, {"template"}));
}

TEST_CASE("bad text, bad ids and unknown parts are refused by name") {
  const models::Tokenizer tokenizer = tiny_tokenizer("gpt2");
  for (const char* text : {"ab\xFF", "ab\xC3", "ab\xED\xA0\x80", "ab\xC0\x80"})
    CHECK(refuses<ValueError>([&] { tokenizer.encode(text); }, {"not UTF-8", "offset 2"}));
  CHECK(
      refuses<IndexError>([&] { tokenizer.decode(std::vector{tokenizer.size()}); }, {"no token"}));

  const TemporaryFolder folder;
  for (const auto& [old, replacement, cause] : std::vector<std::array<std::string, 3>>{
           {R"("normalizer":null)", R"("normalizer":{"type":"Precompiled"})", "Precompiled"},
           {R"("pre_tokenizer":{"type":"ByteLevel")", R"("pre_tokenizer":{"type":"Metaspace")",
            "Metaspace"},
           {R"("post_processor":null)", R"("post_processor":{"type":"Other"})",
            "post_processor.type"},
           {R"("decoder":{"type":"ByteLevel")", R"("decoder":{"type":"Fuse")", "Fuse"},
           {R"("type":"BPE")", R"("type":"Unigram")", "Unigram"},
           {R"("byte_fallback":false)", R"("byte_fallback":true)", "model.byte_fallback"},
           {R"("merges":[)", R"("merges":["no such",)", "model.merges[0]"},
           {R"("merges":[)", R"("merges":[[)", "no JSON"},
           {R"("merges":[)", R"("merges":)" + std::string(100, '['), "nested"}}) {
    const std::string path =
        edited_copy(folder, "gpt2", "tokenizer.json", old, replacement) + "/tokenizer.json";
    CHECK(refuses<FileError>([&] { models::Tokenizer::load(path); }, {path, cause}));
  }
}

TEST_CASE("a text file reads the same with a byte order mark and any line endings") {
  const TemporaryFolder folder;
  CHECK(models::read_text(folder.write("text", "\xEF\xBB\xBFone\r\ntwo\rthree\n")) ==
        "one\ntwo\nthree\n");
  CHECK(refuses<FileError>([&] { models::read_text(folder.write("text", "a\ncaf\xE9\n")); },
                           {"line 2", "UTF-8"}));
  CHECK(refuses<FileError>(
      [&] { models::read_text(folder.write("text", std::string("a\0b\0", 4))); }, {"UTF-16"}));
}

TEST_CASE("in plain text, what looks like a special token stays text") {
  for (const auto& [model, token] :
       {std::pair("gpt2", "<|endoftext|>"), std::pair("bert", "[SEP]")}) {
    const models::Tokenizer tokenizer = tiny_tokenizer(model);
    const int64_t id = tokenizer.find(token).value();
    CHECK(std::ranges::count(tokenizer.encode(token, {false}), id) == 1);
    CHECK(std::ranges::count(tokenizer.encode(token, {.special_tokens = false, .plain_text = true}),
                             id) == 0);
  }
}

TEST_CASE("an added token is decoded as it was written") {
  const TemporaryFolder folder;
  nlohmann::json file = nlohmann::json::parse(read_file(tiny_models / "gpt2/tokenizer.json"));
  file["added_tokens"].push_back({{"id", 5000}, {"content", "Zürich"}});
  const auto tokenizer = models::Tokenizer::load(folder.write("tokenizer.json", file.dump()));
  CHECK(tokenizer.encode("Zürich") == std::vector<int64_t>{5000});
  CHECK(tokenizer.decode(tokenizer.encode("in Zürich")) == "in Zürich");
}

TEST_CASE("patterns are Oniguruma's") {
  const auto pieces = [](const char* pattern, const char* text) {
    std::string all;
    detail::Pattern(pattern).split(text, [&](std::string_view piece, bool matches) {
      all += matches ? fmt::format("[{}]", piece) : piece;
    });
    return all;
  };
  CHECK(pieces(R"(\p{N}{1,3}+)", "1234567") == "[1234567]");
  CHECK(pieces(R"(\w+)", "हिन्दी भाषा") == "[हिन्दी] [भाषा]");
  CHECK(pieces(R"([\p{L}&&[^\p{Han}]]+)", "ab漢字cd") == "[ab]漢字[cd]");
  CHECK(pieces("(?=b)|c*", "abcc") == "[]a[]b[cc]");
}
