#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::linalg_ops() { return {}; }

}  // namespace spool
