#pragma once

#include <spool/io/detail/input_file.h>

#include <nlohmann/json.hpp>

namespace spool::detail {

/// The rest of the file, which has to be a JSON object of at most 64 MiB and 64 levels.
nlohmann::json read_json_object(InputFile& file);
/// The same for any value.
nlohmann::json read_json(InputFile& file);

}  // namespace spool::detail
