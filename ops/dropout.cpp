#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::dropout_ops() { return {}; }

}  // namespace spool
