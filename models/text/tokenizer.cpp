#include <spool/io/detail/unicode.h>
#include <spool/models/text/detail/added_tokens.h>
#include <spool/models/text/detail/folder.h>
#include <spool/models/text/detail/stages.h>
#include <spool/models/text/detail/vocabulary.h>
#include <spool/models/text/tokenizer.h>
#include <spool/nn/move_mark.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/factories.h>

namespace spool::models {

struct Tokenizer::Parts {
  Parts(const JsonValue& file, const JsonValue& settings)
      : normalize(detail::make_normalizer(file["normalizer"])),
        cut_into_words(detail::make_pre_tokenizer(file["pre_tokenizer"])),
        vocabulary(file["model"]),
        around(detail::make_template(file["post_processor"])),
        join(detail::make_decoder(file["decoder"])) {
    for (const auto& [id, token] : vocabulary.tokens()) size = std::max(size, id + 1);
    for (const JsonValue& each : file["added_tokens"].list()) {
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
      to_decode[token.id] = is_spelled ? content : detail::spelled_for(file["decoder"], content);
      size = std::max(size, token.id + 1);
    }
    const JsonValue most = settings[settings["model_max_length"] ? "model_max_length" : "max_len"];
    if (most && most.number() < 1e9)
      max_length = static_cast<int64_t>(std::max(most.number(), 0.0));  // 1e30 stands for none
    keeps_end = settings["truncation_side"].text("") == "left";
  }

  void cut(std::vector<int64_t>& ids, int64_t most) const {
    const int64_t extra = std::max<int64_t>(std::ssize(ids) - most, 0);
    ids.erase(keeps_end ? ids.begin() : ids.end() - extra,
              keeps_end ? ids.begin() + extra : ids.end());
  }

  detail::Normalizer normalize;
  detail::PreTokenizer cut_into_words;
  detail::Vocabulary vocabulary;
  detail::Template around;
  detail::Decoder join;
  detail::AddedTokens in_raw_text, in_normalized_text;
  std::map<int64_t, std::string> added, to_decode;
  int64_t size = 0;
  std::optional<int64_t> max_length;
  bool keeps_end;
};

namespace {

// What a template of `around` ids leaves for the texts.
int64_t room_for_text(const EncodeOptions& options, size_t around) {
  const int64_t most = options.max_length.value_or(INT64_MAX);
  if (std::cmp_less(most, around))
    throw ValueError("Tokenizer: max_length is {}, but the template alone has {} ids", most,
                     around);
  return most - static_cast<int64_t>(around);
}

Tensor ragged_ids(const std::vector<int64_t>& all, const std::vector<int64_t>& offsets) {
  return with_lod(from_vector(all), Lod::from_offsets({offsets})).detach();
}

}  // namespace

Tokenizer Tokenizer::load(const std::filesystem::path& path) try {
  const bool is_list = path.filename() == "vocab.txt";
  if (!is_list && !is_directory(path)) {
    const JsonValue file("Tokenizer", path);
    return Tokenizer(
        std::make_shared<const Parts>(file, detail::JsonFile::holding("Tokenizer", path, nullptr)));
  }
  const std::filesystem::path folder = is_list ? path.parent_path() : path;
  const JsonValue settings =
      detail::JsonFile::if_there("Tokenizer", folder / "tokenizer_config.json");
  return Tokenizer(std::make_shared<const Parts>(
      detail::describe_tokenizer(folder, settings, is_list), settings));
} catch (const ValueError& error) {
  throw FileError("Tokenizer: {:?}: {}", path.string(), error.what());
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
  const detail::Template none = {{}, {}, {}};
  const auto& [before, after, pair] = options.special_tokens ? own.around : none;
  const int64_t room = room_for_text(options, before.size() + after.size());
  std::vector<int64_t> ids;
  own.in_raw_text.split(text, options.plain_text, ids, [&](std::string_view raw) {
    own.in_normalized_text.split(
        own.normalize(std::string(raw)), options.plain_text, ids, [&](std::string_view plain) {
          own.cut_into_words(plain,
                             [&](std::string_view word) { own.vocabulary.encode(word, ids); });
        });
  });
  own.cut(ids, room);
  ids.insert(ids.begin(), before.begin(), before.end());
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
  return ragged_ids(all, offsets);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("Tokenizer");
}

EncodedPairs Tokenizer::encode_pairs(std::span<const std::string> firsts,
                                     std::span<const std::string> seconds,
                                     const EncodeOptions& options) const try {
  if (firsts.size() != seconds.size())
    throw ValueError("Tokenizer: there are {} first texts, but {} second ones", firsts.size(),
                     seconds.size());
  const auto pieces = options.special_tokens ? parts().around.pair : detail::Template().pair;
  if (pieces.empty()) throw ValueError("Tokenizer: its file has no template for a pair of texts");
  size_t around = 0;
  for (const auto& piece : pieces) around += piece.ids.size();
  const int64_t room = room_for_text(options, around);
  std::vector<int64_t> all, segments, offsets = {0};
  for (size_t i = 0; i < firsts.size(); ++i) {
    std::array<std::vector<int64_t>, 2> texts;
    try {
      const EncodeOptions bare = {.special_tokens = false, .plain_text = options.plain_text};
      texts = {encode(firsts[i], bare), encode(seconds[i], bare)};
    } catch (const ValueError& error) {
      throw ValueError("{}, in pair {} of the batch", error.what(), i);
    }
    const size_t shorter = texts[0].size() > texts[1].size() ? 1 : 0;
    parts().cut(texts[shorter], room / 2);
    parts().cut(texts[1 - shorter], room - std::ssize(texts[shorter]));
    for (const auto& piece : pieces) {
      std::ranges::copy(piece.text < 0 ? piece.ids : texts[piece.text], std::back_inserter(all));
      segments.resize(all.size(), piece.segment);
    }
    offsets.push_back(std::ssize(all));
  }
  return {ragged_ids(all, offsets), ragged_ids(segments, offsets)};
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
std::optional<int64_t> Tokenizer::max_length() const { return parts().max_length; }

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
