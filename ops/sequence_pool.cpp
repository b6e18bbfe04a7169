#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::sequence_pool_ops() { return {}; }

}  // namespace spool
