#include <spool/autograd/detail/transcriber.h>
#include <spool/autograd/operator.h>

namespace spool::detail {

Transcriber* threads_transcriber() {
  auto* own = dynamic_cast<Transcriber*>(threads_interceptor);
  return own && own->is_listening() ? own : nullptr;
}

Settings OperatorBase::shown_settings() const {
  Settings hidden;
  hidden.are_shown = false;
  return hidden;
}

}  // namespace spool::detail
