#include <spool/core/error.h>
#include <spool/nn/move_mark.h>

namespace spool::detail {

void refuse_moved(std::string_view what) {
  throw ValueError(
      "{}: this object was moved from, and its contents went with the move. Use the one that it "
      "was "
      "moved into, or the reference that add() or append() returned.",
      what);
}

}  // namespace spool::detail
