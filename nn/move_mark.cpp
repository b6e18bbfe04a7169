#include <spool/core/base/error.h>
#include <spool/nn/move_mark.h>

namespace spool::detail {

void refuse_moved(std::string_view what) {
  throw ValueError(
      "{}: this object was moved from, and its contents went with the move. Use the one that it "
      "was moved into, or the reference that add() or append() returned.",
      what);
}

std::weak_ptr<const void> Lease::token() {
  if (!token_) token_ = std::make_shared<char>();
  return token_;
}

}  // namespace spool::detail
