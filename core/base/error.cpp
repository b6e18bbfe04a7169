#include <spool/core/base/error.h>

#include <fmt/format.h>

namespace spool::detail {

std::string format_message(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

}  // namespace spool::detail
