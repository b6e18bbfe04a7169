#include <spool/io/detail/unicode.h>
#include <spool/models/text/detail/added_tokens.h>
#include <spool/models/text/detail/stages.h>
#include <spool/models/text/detail/vocabulary.h>
#include <spool/models/text/tokenizer.h>
#include <spool/nn/move_mark.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/factories.h>

namespace spool::models {

struct Tokenizer::Parts {
  explicit Parts(const detail::JsonValue& file)
      : normalize(make_normalizer(file["normalizer"])),
        cut_into_words(make_pre_tokenizer(file["pre_tokenizer"])),
        vocabulary(file["model"]),
        around(make_template(file["post_processor"])),
        join(make_decoder(file["decoder"])) {
    for (const auto& [id, token] : vocabulary.tokens()) size = std::max(size, id + 1);
    for (const detail::JsonValue& each : file["added_tokens"].list()) {
      const std::string content = each["content"].text();
      const detail::AddedTokens::Token token = {
          vocabulary.find(content).value_or(each["id"].integer({}, 0)),
          each["single_word"].flag(false), each["lstrip"].flag(false), each["rstrip"].flag(false),
          each["special"].flag(false)};
      const bool is_normalized = each["normalized"].flag(!each["special"].flag(false));
      (is_normalized ? in_normalized_text : in_raw_text)
          .add(is_normalized ? normalize(content) : content, token);
      added[token.id] = content;
      // One that the vocabulary has is spelled there already.
      const bool is_spelled = vocabulary.find(content) && !token.is_special;
      to_decode[token.id] = is_spelled ? content : spelled_for(file["decoder"], content);
      size = std::max(size, token.id + 1);
    }
  }

  detail::Normalizer normalize;
  detail::PreTokenizer cut_into_words;
  detail::Vocabulary vocabulary;
  detail::Template around;
  detail::Decoder join;
  detail::AddedTokens in_raw_text, in_normalized_text;
  std::map<int64_t, std::string> added, to_decode;
  int64_t size = 0;
};

Tokenizer Tokenizer::load(const std::filesystem::path& tokenizer_json) try {
  return Tokenizer(std::make_shared<const Parts>(detail::JsonValue("Tokenizer", tokenizer_json)));
} catch (const ValueError& error) {
  throw FileError("Tokenizer: {:?}: {}", tokenizer_json.string(), error.what());
}

const Tokenizer::Parts& Tokenizer::parts() const {
  if (!parts_) detail::refuse_moved("Tokenizer");
  return *parts_;
}

std::vector<int64_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const
    try {
  if (const size_t valid = detail::valid_length(text); valid < text.size()) {
    throw ValueError("Tokenizer: the text is not UTF-8: it has the byte {:#04x} at offset {}",
                     static_cast<uint8_t>(text[valid]), valid);
  }
  const Parts& own = parts();
  const auto [before, after] = options.special_tokens ? own.around : detail::Template();
  std::vector<int64_t> ids = before;
  own.in_raw_text.split(text, options.plain_text, ids, [&](std::string_view raw) {
    own.in_normalized_text.split(
        own.normalize(std::string(raw)), options.plain_text, ids, [&](std::string_view plain) {
          own.cut_into_words(plain,
                             [&](std::string_view word) { own.vocabulary.encode(word, ids); });
        });
  });
  if (const std::optional<int64_t> most = options.max_length) {
    if (*most < std::ssize(before) + std::ssize(after)) {
      throw ValueError("Tokenizer: max_length is {}, but the template alone has {} ids", *most,
                       before.size() + after.size());
    }
    ids.resize(std::min(std::ssize(ids), *most - std::ssize(after)));
  }
  ids.insert(ids.end(), after.begin(), after.end());
  return ids;
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("Tokenizer");
}

Tensor Tokenizer::encode_batch(std::span<const std::string> texts,
                               const EncodeOptions& options) const try {
  std::vector<int64_t> all;
  std::vector<int64_t> offsets = {0};
  for (const std::string& text : texts) {
    try {
      const std::vector<int64_t> ids = encode(text, options);
      all.insert(all.end(), ids.begin(), ids.end());
    } catch (const ValueError& error) {
      throw ValueError("{}, in text {} of the batch", error.what(), offsets.size() - 1);
    }
    offsets.push_back(std::ssize(all));
  }
  return with_lod(from_vector(all), Lod::from_offsets({offsets})).detach();
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("Tokenizer");
}

std::string Tokenizer::decode(std::span<const int64_t> ids) const try {
  return detail::made_valid(bytes_of(ids));
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("Tokenizer");
}

std::string Tokenizer::bytes_of(std::span<const int64_t> ids) const {
  const Parts& own = parts();
  std::vector<std::string_view> tokens;
  for (const int64_t id : ids) {
    const auto& known = own.vocabulary.tokens();
    if (!own.added.contains(id) && !known.contains(id))
      throw IndexError("Tokenizer: there is no token with the id {}, among {}", id, own.size);
    tokens.emplace_back(own.added.contains(id) ? own.to_decode.at(id) : known.at(id));
  }
  return own.join(tokens);
}

int64_t Tokenizer::size() const { return parts().size; }

std::optional<int64_t> Tokenizer::find(std::string_view token) const {
  for (const auto& [id, content] : parts().added) {
    if (content == token) return id;
  }
  return parts().vocabulary.find(token);
}

std::string TextStream::push(int64_t id) {
  tokenizer_.decode({&id, 1});  // a bad one is refused before it is kept
  ids_.push_back(id);
  return detail::ends_inside_character(tokenizer_.bytes_of(ids_)) ? "" : finish();
}

std::string TextStream::finish() {
  const size_t shown = tokenizer_.decode(std::span(ids_).first(shown_ids_)).size();
  const std::string text = tokenizer_.decode(ids_);
  if (shown_ids_ < ids_.size()) ids_.erase(ids_.begin(), ids_.begin() + shown_ids_);
  shown_ids_ = ids_.size();
  return text.substr(std::min(shown, text.size()));
}

}  // namespace spool::models
