#include <spool/core/base/error.h>
#include <spool/core/detail/warning.h>
#include <spool/core/system/detail/call_site.h>

#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>

namespace spool {
namespace {

constinit std::atomic<bool> warnings_are_on = true;

}  // namespace

void set_warnings(bool on) { warnings_are_on = on; }

void detail::warn(std::string_view message) {
  // Unlike fmt::print, this does not throw where the stream is closed.
  if (warnings_are_on) std::fputs(fmt::format("spool: warning: {}\n", message).c_str(), stderr);
}

void detail::warn_once(CallAddress call, std::string_view op, std::string_view finding) {
  if (!warnings_are_on) return;
  struct Told {
    std::mutex mutex;
    std::set<CallAddress> calls;
    std::set<std::string> messages;  // inlining makes several calls of one line
  };
  static Told& told = *new Told;  // it outlives the program's own static objects
  const std::scoped_lock lock(told.mutex);
  if (!told.calls.insert(call).second) return;
  const std::string where = site_of_call(call);
  const std::string message = fmt::format("{}{} {}", op, at_site(where), finding);
  if (where.empty() || told.messages.insert(message).second) warn(message);
}

}  // namespace spool
