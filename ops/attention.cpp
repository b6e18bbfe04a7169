#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::attention_ops() { return {}; }

}  // namespace spool
