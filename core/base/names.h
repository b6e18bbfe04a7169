#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spool::detail {

/// Whether two names differ only in case and underscores, as "log_softmax" and "LogSoftmax" do.
bool same_name(std::string_view a, std::string_view b);

/// ` Did you mean "a" or "b"?`, with the names that are nearest to a mistyped one. "" with none.
std::string suggest(std::string_view typed, std::vector<std::string> names);

}  // namespace spool::detail
