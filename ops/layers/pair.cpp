#include <spool/core/base/error.h>
#include <spool/ops/layers/pair.h>

#include <algorithm>
#include <limits>

namespace spool {

std::string to_string(const Pair& pair) {
  if (pair.height == pair.width) return std::to_string(pair.height);
  return fmt::format("{{{}, {}}}", pair.height, pair.width);
}

void detail::check_setting(std::string_view op, std::string_view name, Pair value, int64_t least) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  if (std::min(value.height, value.width) < least || std::max(value.height, value.width) > most) {
    throw ValueError("{}: the {} is {}; it must be in {} .. {}", op, name, value, least, most);
  }
}

}  // namespace spool
