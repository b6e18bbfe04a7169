#include <spool/core/base/error.h>
#include <spool/core/detail/warning.h>

#include <atomic>
#include <cstdio>

namespace spool {
namespace {

constinit std::atomic<bool> warnings_are_on = true;

}  // namespace

void set_warnings(bool on) { warnings_are_on = on; }

void detail::warn(std::string_view message) {
  // Unlike fmt::print, this does not throw where the stream is closed.
  if (warnings_are_on) std::fputs(fmt::format("spool: warning: {}\n", message).c_str(), stderr);
}

}  // namespace spool
