#pragma once

#include <spool/models/detail/json.h>

namespace spool::detail {

/// What a folder's tokenizer.json would hold with its `settings` applied, which are its
/// tokenizer_config.json. Without that file, it is made of the vocab.txt.
JsonValue describe_tokenizer(const std::filesystem::path& folder, const JsonValue& settings,
                             bool prefers_list);

}  // namespace spool::detail
