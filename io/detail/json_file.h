#pragma once

#include <nlohmann/json.hpp>
#include <spool/io/detail/input_file.h>

namespace spool::detail {

/// The rest of the file, which has to be a JSON object of at most 64 MiB and 64 levels.
nlohmann::json read_json_object(InputFile& file);

}  // namespace spool::detail
