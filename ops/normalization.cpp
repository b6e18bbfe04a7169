#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::normalization_ops() { return {}; }

}  // namespace spool
