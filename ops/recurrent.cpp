#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::recurrent_ops() { return {}; }

}  // namespace spool
