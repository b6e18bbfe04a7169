#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::sequence_edit_ops() { return {}; }

}  // namespace spool
