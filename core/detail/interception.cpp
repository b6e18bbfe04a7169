#include <spool/core/detail/interception.h>

#include <utility>

namespace spool::detail {
namespace {

constinit thread_local kernels::Interceptor* own_interceptor = nullptr;

kernels::Interceptor* replace_interceptor(kernels::Interceptor* next) {
  if (!next != !own_interceptor) intercepted_threads += next ? 1 : -1;
  return std::exchange(own_interceptor, next);
}

}  // namespace

kernels::Interceptor* threads_interceptor() { return own_interceptor; }

Interception::Interception(kernels::Interceptor* inner) : outer_(replace_interceptor(inner)) {}

Interception::~Interception() { replace_interceptor(outer_); }

void note_unrepeatable(std::string_view action) {
  if (kernels::Interceptor* own = interceptor()) own->note_unrepeatable(action);
}

}  // namespace spool::detail
