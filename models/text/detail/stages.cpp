#include <spool/models/text/detail/pattern.h>
#include <spool/models/text/detail/stages.h>

#include <algorithm>
#include <array>

namespace spool::detail {
namespace {

Pattern read_pattern(const JsonValue& pattern) try {
  return pattern["Regex"] ? Pattern(pattern["Regex"].text())
                          : Pattern::literal(pattern["String"].text());
} catch (const ValueError& error) {
  pattern.refuse(error.what());
}

Normalizer replacing(Pattern pattern, std::string replacement) {
  return [pattern = std::move(pattern), replacement = std::move(replacement)](
             const std::string& text) { return pattern.replaced(text, replacement); };
}

Normalizer in_form(const std::string& form) {
  return [=](const std::string& text) { return normalized(text, form); };
}

Normalizer one_after_another(std::vector<Normalizer> steps) {
  return [steps = std::move(steps)](std::string text) {
    for (const Normalizer& step : steps) text = step(std::move(text));
    return text;
  };
}

Normalizer bert_normalizer(const JsonValue& part) {
  std::vector<Normalizer> steps;
  if (part["clean_text"].flag(true)) {
    steps.push_back(replacing(Pattern(R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])"), ""));
    steps.push_back(replacing(Pattern(R"([^\S ])"), " "));
  }
  if (part["handle_chinese_chars"].flag(true)) {
    const Pattern ideograph(
        R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF})"
        R"(\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])");
    steps.emplace_back([=](const std::string& text) {
      std::string spaced;
      ideograph.split(text, [&](std::string_view piece, bool matches) {
        spaced += matches ? fmt::format(" {} ", piece) : piece;
      });
      return spaced;
    });
  }
  const bool lowercase = part["lowercase"].flag(true);
  if (part["strip_accents"].flag(lowercase))
    steps.insert(steps.end(), {in_form("NFD"), replacing(Pattern(R"(\p{Mn})"), "")});
  if (lowercase) steps.emplace_back(lowercased);
  return one_after_another(std::move(steps));
}

// What becomes of the matches at which a text is cut.
enum class Delimiter : uint8_t { removed, isolated, with_previous, with_next, contiguous };

Delimiter read_delimiter(const JsonValue& behavior) {
  constexpr std::array<std::string_view, 5> names = {"Removed", "Isolated", "MergedWithPrevious",
                                                     "MergedWithNext", "Contiguous"};
  const auto found = std::ranges::find(names, behavior.text("Isolated"));
  if (found == names.end()) behavior.refuse_as_not_built();
  return static_cast<Delimiter>(found - names.begin());
}

PreTokenizer cutting(Pattern pattern, Delimiter delimiter, bool inverts = false) {
  return [=, pattern = std::move(pattern)](std::string_view text, WordSink sink) {
    std::string_view word;
    bool was_match = false;
    pattern.split(text, [&](std::string_view piece, bool matches) {
      matches ^= inverts;
      if (matches && delimiter == Delimiter::removed) return;
      const bool joins = (delimiter == Delimiter::with_previous && matches && !was_match) ||
                         (delimiter == Delimiter::with_next && !matches && was_match) ||
                         (delimiter == Delimiter::contiguous && matches == was_match);
      was_match = matches;
      if (word.empty() || !joins) {
        if (!word.empty()) sink(word);
        word = piece;
      } else {
        word = {word.data(), word.size() + piece.size()};
      }
    });
    if (!word.empty()) sink(word);
  };
}

PreTokenizer then_each_word(PreTokenizer first, PreTokenizer second) {
  return
      [first = std::move(first), second = std::move(second)](std::string_view text, WordSink sink) {
        first(text, [&](std::string_view word) { second(word, sink); });
      };
}

void keep_whole(std::string_view text, WordSink sink) { sink(text); }

// A byte-level vocabulary spells each byte as a visible character: itself, or one from U+0100 on.
constexpr auto byte_characters = [] {
  std::array<char32_t, 256> all{};
  for (char32_t byte = 0, next = 256; byte < all.size(); ++byte)
    all[byte] = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : next++;
  return all;
}();

PreTokenizer byte_level_words(const JsonValue& part) {
  const PreTokenizer words =
      part["use_regex"].flag(true)
          ? cutting(
                Pattern(
                    R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)"),
                Delimiter::isolated)
          : keep_whole;
  return [words, adds_space = part["add_prefix_space"].flag(true)](std::string_view text,
                                                                   WordSink sink) {
    std::string spelled;
    const auto spell = [&](std::string_view word) {
      spelled.clear();
      for (const uint8_t byte : word) append_character(spelled, byte_characters[byte]);
      sink(spelled);
    };
    words(adds_space && !text.starts_with(' ') ? " " + std::string(text) : text, spell);
  };
}

// A token may have other characters, and then stands for its own bytes.
std::string byte_level_text(std::span<const std::string_view> tokens) {
  std::string bytes;
  for (const std::string_view token : tokens) {
    const size_t start = bytes.size();
    for (std::string_view rest = token; !rest.empty();) {
      const auto found = std::ranges::find(byte_characters, take_character(rest));
      if (found == byte_characters.end()) {
        bytes.resize(start);
        bytes += token;
        break;
      }
      bytes += static_cast<char>(found - byte_characters.begin());
    }
  }
  return bytes;
}

Decoder word_piece_text(std::optional<std::string> prefix, bool cleans_up) {
  return [prefix = std::move(prefix), cleans_up](std::span<const std::string_view> tokens) {
    constexpr std::array<std::string_view, 9> glued = {".",  "?",  "!",   ",",  "n't",
                                                       "'m", "'s", "'ve", "'re"};
    std::string text;
    for (bool is_first = true; std::string_view token : tokens) {
      const auto starts = [&](std::string_view start) { return token.starts_with(start); };
      if (!is_first && prefix && starts(*prefix)) {
        token.remove_prefix(prefix->size());
      } else if (!is_first && !(cleans_up && std::ranges::any_of(glued, starts))) {
        text += ' ';
      }
      text += token;
      is_first = false;
    }
    return text;
  };
}

std::vector<Template::Piece> read_pieces(const JsonValue& part, const char* form) {
  std::vector<Template::Piece> pieces;
  for (const JsonValue& piece : part[form].list()) {
    if (const JsonValue text = piece["Sequence"]) {
      pieces.push_back({{}, text["type_id"].integer(0, 0), text["id"].text("A") == "A" ? 0 : 1});
      continue;
    }
    const JsonValue token = part["special_tokens"][piece["SpecialToken"]["id"].text()];
    if (!token) token.refuse("is missing");
    pieces.push_back({{}, piece["SpecialToken"]["type_id"].integer(0, 0)});
    for (const JsonValue& id : token["ids"].list()) pieces.back().ids.push_back(id.integer({}, 0));
  }
  return pieces;
}

}  // namespace

Normalizer make_normalizer(const JsonValue& part) {
  const std::string type = part ? part["type"].text() : "Sequence";
  if (type == "Sequence") {
    std::vector<Normalizer> steps;
    for (const JsonValue& each : part["normalizers"].list()) steps.push_back(make_normalizer(each));
    return one_after_another(std::move(steps));
  }
  if (type == "BertNormalizer") return bert_normalizer(part);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") return in_form(type);
  if (type == "Lowercase") return lowercased;
  if (type == "StripAccents") return replacing(Pattern(R"(\p{M})"), "");
  if (type == "Replace") return replacing(read_pattern(part["pattern"]), part["content"].text());
  if (type == "Strip") {
    return replacing(Pattern(fmt::format("{}|{}", part["strip_left"].flag() ? R"(\A\s+)" : "(?!)",
                                         part["strip_right"].flag() ? R"((?<!\s)\s++\z)" : "(?!)")),
                     "");
  }
  if (type == "Prepend")
    return [start = part["prepend"].text()](const std::string& text) {
      return text.empty() ? text : start + text;
    };
  part["type"].refuse_as_not_built();
}

PreTokenizer make_pre_tokenizer(const JsonValue& part) {
  constexpr std::string_view punctuation = R"([!-/:-@\[-`{-~\p{P}])";
  const std::string type = part ? part["type"].text() : "Sequence";
  if (type == "Sequence") {
    constexpr size_t most_steps = 64;
    const std::vector<JsonValue> steps = part["pretokenizers"].list();
    if (steps.size() > most_steps) part.refuse(fmt::format("has more than {} steps", most_steps));
    PreTokenizer all = keep_whole;
    for (const JsonValue& each : steps)
      all = then_each_word(std::move(all), make_pre_tokenizer(each));
    return all;
  }
  if (type == "ByteLevel") return byte_level_words(part);
  if (type == "BertPreTokenizer") {
    return then_each_word(cutting(Pattern(R"(\s+)"), Delimiter::removed),
                          cutting(Pattern(punctuation), Delimiter::isolated));
  }
  if (type == "WhitespaceSplit") return cutting(Pattern(R"(\s+)"), Delimiter::removed);
  if (type == "Whitespace")
    return cutting(Pattern(fmt::format(R"([{0}]+|[^{0}\s]+)", word_characters)), Delimiter::removed,
                   true);
  if (type == "Punctuation") return cutting(Pattern(punctuation), read_delimiter(part["behavior"]));
  if (type == "Digits")
    return cutting(Pattern(part["individual_digits"].flag() ? R"(\p{N})" : R"(\p{N}+)"),
                   Delimiter::isolated);
  if (type == "Split") {
    return cutting(read_pattern(part["pattern"]), read_delimiter(part["behavior"]),
                   part["invert"].flag(false));
  }
  part["type"].refuse_as_not_built();
}

Template make_template(const JsonValue& part) {
  const std::string type = part ? part["type"].text() : "Sequence";
  Template around;
  if (type == "Sequence") {
    for (const JsonValue& each : part["processors"].list()) {
      const auto [before, after, pair] = make_template(each);
      if (pair.size() != 2) around.pair = around.pair.size() == 2 ? pair : decltype(pair)();
      around.before.insert(around.before.begin(), before.begin(), before.end());
      around.after.insert(around.after.end(), after.begin(), after.end());
    }
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    const auto id_of = [](const JsonValue& pair) {
      if (pair.list().size() != 2) pair.refuse("must be a token and its id");
      return pair.list()[1].integer({}, 0);
    };
    const int64_t first = id_of(part["cls"]), gap = id_of(part["sep"]),
                  second = type == "BertProcessing" ? 1 : 0;
    around = {{first},
              {gap},
              {{{first}, 0},
               {{}, 0, 0},
               {std::vector(2 - second, gap), 0},
               {{}, second, 1},
               {{gap}, second}}};
  } else if (type == "TemplateProcessing") {
    int texts = 0;
    for (const Template::Piece& piece : read_pieces(part, "single")) {
      texts += piece.text >= 0 ? 1 : 0;
      std::ranges::copy(piece.ids, std::back_inserter(texts == 0 ? around.before : around.after));
    }
    if (texts != 1) part["single"].refuse("must have the text once");
    around.pair = read_pieces(part, "pair");
  } else if (type != "ByteLevel") {  // which only moves offsets
    part["type"].refuse_as_not_built();
  }
  return around;
}

std::string spelled_for(const JsonValue& decoder, std::string_view text) {
  if (decoder["type"].text("") != "ByteLevel") return std::string(text);
  std::string spelled;
  for (const uint8_t byte : text) append_character(spelled, byte_characters[byte]);
  return spelled;
}

Decoder make_decoder(const JsonValue& part) {
  if (!part) return word_piece_text({}, false);
  const std::string type = part["type"].text();
  if (type == "ByteLevel") return byte_level_text;
  if (type == "WordPiece")
    return word_piece_text(part["prefix"].text("##"), part["cleanup"].flag(true));
  part["type"].refuse_as_not_built();
}

}  // namespace spool::detail
