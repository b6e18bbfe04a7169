#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::pooling_ops() { return {}; }

}  // namespace spool
