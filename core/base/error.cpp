#include <spool/core/base/error.h>

#include <fmt/format.h>

namespace spool::detail {

std::string format_message(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

void refuse_for_memory(const char* op) { throw MemoryError("{}: there is not enough memory", op); }

}  // namespace spool::detail
