#pragma once

// The stages of a tokenizer, each made from its part of tokenizer.json. A part that is null does
// nothing, and one of a type that is not built is refused.

#include <spool/core/base/function_ref.h>
#include <spool/models/detail/json.h>

#include <functional>

namespace spool::detail {

using Normalizer = std::function<std::string(std::string)>;
Normalizer make_normalizer(const JsonValue& part);

/// Cuts a text into words, and hands them on in order.
using WordSink = FunctionRef<void(std::string_view)>;
using PreTokenizer = std::function<void(std::string_view, WordSink)>;
PreTokenizer make_pre_tokenizer(const JsonValue& part);

/// The ids that go around a text's own.
struct Template {
  /// Some ids, or the first or the second text.
  struct Piece {
    std::vector<int64_t> ids;
    int64_t segment;
    int text = -1;
  };

  std::vector<int64_t> before, after;
  std::vector<Piece> pair = {{{}, 0, 0}, {{}, 1, 1}};  ///< empty if the file has no form for pairs
};
Template make_template(const JsonValue& part);

/// Joins tokens into bytes.
using Decoder = std::function<std::string(std::span<const std::string_view>)>;
Decoder make_decoder(const JsonValue& part);
/// The token that this decoder turns into `text`.
std::string spelled_for(const JsonValue& decoder, std::string_view text);

}  // namespace spool::detail
