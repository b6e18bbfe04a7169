#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::triangle_ops() { return {}; }

}  // namespace spool
