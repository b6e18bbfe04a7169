#include <spool/io/detail/json_file.h>

namespace spool::detail {

nlohmann::json read_json_object(InputFile& file) {
  nlohmann::json all = read_json(file);
  if (!all.is_object()) file.refuse("it is JSON, but no object");
  return all;
}

nlohmann::json read_json(InputFile& file) {
  constexpr int64_t most_bytes = 64 << 20;
  constexpr int most_levels = 64;
  if (file.remaining() > most_bytes)
    file.refuse("it has {} bytes, and the limit is {}", file.remaining(), most_bytes);
  const std::string text = file.read_rest();
  try {
    return nlohmann::json::parse(text, [&](int depth, auto /*event*/, auto& /*value*/) {
      if (depth > most_levels) file.refuse("it is nested more than {} levels deep", most_levels);
      return true;
    });
  } catch (const nlohmann::json::exception& error) {
    const std::string cause = fmt::format("it is no JSON, or is cut short: {:?}", error.what());
    if (text.find('{') < 16) file.refuse("{}", cause);
    file.refuse_format(cause);
  }
}

}  // namespace spool::detail
